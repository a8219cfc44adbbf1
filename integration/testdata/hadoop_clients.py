"""Uses the gateway at argv[1] from Hadoop's shell, classic MapReduce and Spark.

argv[2] is the exported directory on a mount, and holds the file "text".
"""

import os
import sys
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

url, mount = sys.argv[1], Path(sys.argv[2])
spark = SparkSession.builder.getOrCreate()
context: Any = spark.sparkContext
jvm = context._jvm
hadoop = jvm.org.apache.hadoop
conf = context._jsc.hadoopConfiguration()


def shell(*args: str, status: int = 0) -> str:
    """Runs hadoop fs in this JVM, since a new one takes seconds."""
    words = ["-fs", url, *args]
    array = context._gateway.new_array(jvm.String, len(words))
    for i, word in enumerate(words):
        array[i] = word
    output = jvm.java.io.ByteArrayOutputStream()
    jvm.System.setOut(jvm.java.io.PrintStream(output, True))
    got = hadoop.util.ToolRunner.run(hadoop.conf.Configuration(conf), hadoop.fs.FsShell(), array)
    assert got == status, (args, got)
    return str(output.toString("UTF-8"))


def use_shell() -> None:
    name = "/d/e/a b+c;d=e"
    file = mount / name[1:]
    shell("-mkdir", "-p", "/d/e")
    shell("-touchz", name)
    assert shell("-checksum", name).split("\t")[1] == "MD5-of-0MD5-of-0CRC32"
    (mount / "line").write_text("line\n")
    shell("-appendToFile", (mount / "line").as_uri(), name)
    shell("-cp", name, "/d/e/copy")
    shell("-cp", name, "/d/e/copy", status=1)
    shell("-cp", "-f", name, "/d/e/more")
    shell("-concat", name, "/d/e/copy", "/d/e/more")
    shell("-truncate", "12", name)
    assert file.read_text() == shell("-tail", name) == "line\nline\nli"
    assert shell("-checksum", name).split("\t")[1] == "MD5-of-0MD5-of-512CRC32C"

    shell("-chmod", "640", name)
    shell("-chown", "nobody", name)
    shell("-setrep", "2", name)
    shell("-touch", "-m", "-t", "20010203:040506", name)
    assert shell("-stat", "%a %u %r %b %y", name).startswith("640 nobody 2 12 2001-02-0")
    shell("-setfattr", "-n", "user.colour", "-v", "red", name)
    assert os.getxattr(file, "user.colour") == b"red"
    assert 'user.colour="red"' in shell("-getfattr", "-d", name)

    assert name in shell("-ls", "-R", "/")
    assert shell("-count", "/d").split()[:3] == ["2", "1", "12"]
    assert shell("-du", "-s", "/d").split()[:2] == ["12", "24"]
    assert int(shell("-df", "/").splitlines()[1].split()[1]) > 0
    shell("-test", "-w", name)
    shell("-mv", name, "/d/moved")
    shell("-get", "/d/moved", (mount / "got").as_uri())
    assert (mount / "got").read_text() == "line\nline\nli"
    shell("-rmdir", "/d", status=1)
    shell("-rm", "-r", "/d")
    shell("-test", "-e", "/d", status=1)


def create_with_permission() -> None:
    """Both calls change the file by its path while they are still writing it."""
    path = hadoop.fs.Path(url + "/private")
    fs = path.getFileSystem(conf)
    for mode in [0o600, 0o640] * 10:  # A change may overtake the upload.
        out = fs.create(fs, path, hadoop.fs.permission.FsPermission(f"{mode:o}"))  # The static one.
        out.writeBytes("secret")
        out.close()
        assert ((mount / "private").stat().st_mode & 0o777, (mount / "private").read_text()) == (mode, "secret")

    job = hadoop.mapred.JobConf(conf)
    job.setInt("mapreduce.client.submit.file.replication", 3)
    hadoop.mapred.FileInputFormat.setInputPaths(job, url + "/text")
    splits = context._gateway.new_array(hadoop.mapred.InputSplit, 2)
    splits[0], splits[1] = job.getInputFormat().getSplits(job, 2)
    assert len(splits[1].getLocations()) == 3
    hadoop.mapreduce.split.JobSplitWriter.createSplitFiles(hadoop.fs.Path(url + "/staging"), job, fs, splits)
    assert (mount / "staging/job.split").stat().st_size > 0


def run_classic_job() -> None:
    def named(name: str) -> Any:
        return jvm.java.lang.Class.forName("org.apache.hadoop." + name)

    job = hadoop.mapred.JobConf(conf)
    job.setMapperClass(named("mapred.lib.TokenCountMapper"))
    job.setReducerClass(named("mapred.lib.LongSumReducer"))
    job.setOutputKeyClass(named("io.Text"))
    job.setOutputValueClass(named("io.LongWritable"))
    job.setNumMapTasks(3)
    hadoop.mapred.FileInputFormat.setInputPaths(job, url + "/text")
    hadoop.mapred.FileOutputFormat.setOutputPath(job, hadoop.fs.Path(url + "/classic"))
    hadoop.mapred.JobClient.runJob(job)


def run_spark_job() -> None:
    words = spark.read.text(url + "/text").selectExpr("explode(split(value, ' ')) AS word")
    words.write.parquet(url + "/words")
    spark.read.parquet(url + "/words").groupBy("word").count().write.csv(url + "/spark", sep="\t")


use_shell()
create_with_permission()
run_classic_job()
run_spark_job()
