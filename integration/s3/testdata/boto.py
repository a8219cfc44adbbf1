"""Uses the bucket "data" with boto3's default settings. DIR is that bucket under a mount."""

import http.client
import io
import os
import pathlib
import ssl
import urllib.parse

import boto3
import botocore.exceptions

s3 = boto3.client("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
mounted = pathlib.Path(os.environ["DIR"])


def fetch(method: str, url: str, body: bytes | None = None) -> tuple[int, bytes]:
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    if parts.scheme == "https":
        connection = http.client.HTTPSConnection(parts.netloc, context=ssl.create_default_context(cafile=os.environ["AWS_CA_BUNDLE"]))
    connection.request(method, f"{parts.path}?{parts.query}", body)
    reply = connection.getresponse()
    return reply.status, reply.read()


large = os.urandom(20 << 20)
s3.upload_fileobj(io.BytesIO(large), "data", "in parts/café+1", ExtraArgs={"Metadata": {"colour": "red"}})
s3.copy({"Bucket": "data", "Key": "in parts/café+1"}, "data", "copy")
assert (mounted / "copy").read_bytes() == large
assert s3.head_object(Bucket="data", Key="in parts/café+1")["Metadata"] == {"colour": "red"}
back = io.BytesIO()
s3.download_fileobj("data", "copy", back)
assert back.getvalue() == large

s3.put_object(Bucket="data", Key="empty", Body=b"")
s3.put_object(Bucket="data", Key="small", Body=b"small")
assert (mounted / "small").read_bytes() == b"small"
try:
    s3.put_object(Bucket="data", Key="small", Body=large, IfNoneMatch="*")
    raise AssertionError("a conditional write replaced a file")
except botocore.exceptions.ClientError as error:
    assert error.response["Error"]["Code"] == "PreconditionFailed"

key = {"Bucket": "data", "Key": "signed é+"}
assert fetch("PUT", s3.generate_presigned_url("put_object", dict(key, Metadata={"a": "b"})), b"text") == (200, b"")
assert fetch("GET", s3.generate_presigned_url("get_object", dict(key, ResponseContentType="text/plain"))) == (200, b"text")
assert s3.head_object(**key)["Metadata"] == {"a": "b"}

for kind in "list_objects", "list_objects_v2":
    pages = s3.get_paginator(kind).paginate(Bucket="data", PaginationConfig={"PageSize": 1})
    assert [o["Key"] for page in pages for o in page["Contents"]] == ["copy", "empty", "in parts/café+1", "signed é+", "small"]
boto3.resource("s3", endpoint_url=os.environ["AWS_ENDPOINT_URL"]).Bucket("data").objects.all().delete()
assert not list(mounted.iterdir())
