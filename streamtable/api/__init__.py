"""What users touch: tables and their builders, which check arguments and make plan nodes."""
