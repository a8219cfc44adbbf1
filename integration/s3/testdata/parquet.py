"""Writes a partitioned table to the bucket "data", and queries it there and under the mount at DIR."""

import os

import pyarrow
import pyarrow.compute
import pyarrow.dataset
import pyarrow.fs

ROWS = 1_000_000
s3 = pyarrow.fs.S3FileSystem(
    endpoint_override=os.environ["AWS_ENDPOINT_URL"],
    access_key=os.environ["AWS_ACCESS_KEY_ID"],
    secret_key=os.environ["AWS_SECRET_ACCESS_KEY"],
)
table = pyarrow.table({"n": range(ROWS), "shard": [n % 3 for n in range(ROWS)], "noise": [os.urandom(32) for _ in range(ROWS)]})
for _ in range(2):  # The second time replaces the first.
    pyarrow.dataset.write_dataset(
        table, "data/table", filesystem=s3, format="parquet", partitioning=["shard"], partitioning_flavor="hive", existing_data_behavior="delete_matching"
    )

wanted = (pyarrow.compute.field("shard") == 1) & (pyarrow.compute.field("n") >= 500_000)
for path, filesystem in ("data/table", s3), (os.environ["DIR"] + "/table", None):
    found = pyarrow.dataset.dataset(path, filesystem=filesystem, partitioning="hive").to_table(columns=["n"], filter=wanted)
    assert pyarrow.compute.sum(found["n"]).as_py() == sum(n for n in range(500_000, ROWS) if n % 3 == 1), path
s3.delete_dir("data/table")
assert not os.listdir(os.environ["DIR"])
