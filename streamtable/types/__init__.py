"""What every layer shares: errors, durations, times, schemas, records and batches."""
