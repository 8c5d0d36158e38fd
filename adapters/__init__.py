"""Sources and sinks: everything that touches a file, a socket or a screen."""
