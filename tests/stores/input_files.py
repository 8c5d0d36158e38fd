"""Makes the files that were read. Tests read the archived bytes, which no library can change."""

import gzip
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

# Text is sent at least 56 kB and 256 rows at a time, so only a larger file can be stopped in its
# middle. The accents make bytes differ from characters.
_PAD = "café, 5 € " * 12
COUNT = 720


def rows(numbers=range(COUNT)):
    return [{"n": n, "k": "aéü"[n % 3], "pad": _PAD} for n in numbers]


def csv(numbers=range(COUNT), delimiter=",", end="\n"):
    lines = [("n", "k", "pad"), *((str(r["n"]), r["k"], f'"{r["pad"]}"') for r in rows(numbers))]
    return "".join(delimiter.join(cells) + end for cells in lines)


def jsonl(numbers=range(COUNT)):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows(numbers))


def json_array():
    return json.dumps(rows(), ensure_ascii=False, indent=1)


def lines():
    return "".join(f"{row['n']} {row['k']} {row['pad']}\n" for row in rows())


def report():
    """A title, regional numbers and dates, and line ends inside quotes."""
    body = (f'{r["n"]};{r["k"]};1.200,{r["n"]};13.03.2024;"{_PAD}\r\n"\r\n' for r in rows())
    return "Sales report\r\n\r\nn;k;amount;day;pad\r\n" + "".join(body)


def long_jsonl():
    """Only a part of it has been fetched, and checksummed, at the checkpoint."""
    return "".join(json.dumps({"n": n, "k": "a", "pad": "x" * 1500}) + "\n" for n in range(1700))


def late_windows_1252():
    """Nothing shows the encoding until after the first megabyte."""
    body = (f"{n},{'a' if n < 1200 else 'é'},{'x' * 1000}\n" for n in range(1500))
    return ("n,k,pad\n" + "".join(body)).encode("cp1252")


def gzipped(*members):
    return b"".join(gzip.compress(member, mtime=0) for member in members)


def parquet(numbers=range(COUNT), **added):
    sink = pa.BufferOutputStream()
    table = pa.Table.from_pylist([row | added for row in rows(numbers)])
    pq.write_table(table, sink, row_group_size=70)
    return sink.getvalue().to_pybytes()


def save(files):
    for name, content in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
