"""Plans: immutable nodes that derive their columns and check themselves when built."""
