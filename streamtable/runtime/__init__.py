"""The runtime: stages, queues, the clock and the job."""
