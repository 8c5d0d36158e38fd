"""Nexmark, a benchmark of queries over an online auction, through `st.sql`."""
