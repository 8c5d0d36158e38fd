"""`streamtable inspect`: shows what a checkpoint store holds."""

from argparse import Namespace

import streamtable as st


async def run(options: Namespace) -> None:
    """Run the command."""
    print(await st.inspect_store(options.store))
