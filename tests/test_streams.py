"""Kafka, Mosquitto and moto's Kinesis, on loopback. A consumer is killed mid-batch, and its broker restarted."""

import json
import logging
from contextlib import closing
from datetime import timedelta
from threading import Thread

import pytest
from making import NOON, F, event, rows, write_fields
from py4j.java_gateway import JavaMember
from servers import SECRET, aws_at, eventually, free_port
from sourcing import (
    PASSWORD,
    drain,
    encoded,
    holding,
    killed_while,
    lake_with,
    landed,
    mqtt_source,
    produce,
    publish,
    validated,
)

from acrelake import Lake
from acrelake.bronze import micro_batches
from acrelake.bronze.feeds import Destination
from acrelake.bronze.kafka import connect, with_kafka
from acrelake.pipelines.batches import land_batches
from acrelake.pipelines.draining import Sources
from acrelake.pipelines.graph import SETTLING

pytestmark = pytest.mark.slow

TOPIC = "experiment/data_ingest/v1/barley-n/multispeq/2.0/msq-0417"


@pytest.fixture(autouse=True)
def password(monkeypatch):
    monkeypatch.setenv("COOP_PASSWORD", SECRET)


def fixes(numbers):
    """With rubbish among them, which Silver cannot tell from its own redelivery."""
    return encoded(event(each) if each % 10 else b"\xff\x00rubbish %d" % each for each in numbers)


def assert_each_once_in_silver(lake, count):
    lake.ingest(write_fields(lake.path.parent / "fields.geojson", F=F), refresh=False)
    with lake.store.writing():
        lake.runner.run_stages(SETTLING)
    assert rows(lake, "SELECT event_seq FROM silver.events ORDER BY 1") == [(n,) for n in range(count) if n % 10]
    kinds = lake.accounts().kinds
    assert (kinds["telemetry"].duplicate, kinds["message"].quarantined) == (0, count // 10)
    assert holding(SECRET, lake) == []


def test_mqtt_messages_reach_silver_once_through_kills_and_a_restart(mosquitto, spark, tmp_path):
    lake = lake_with(tmp_path / "lake", fleet=mqtt_source(mosquitto, "fleet/#", batch_messages=30))
    assert drain(lake) == []
    publish(mosquitto, "fleet/a", fixes(range(150)))
    killed_while("landing", lake)
    killed_while("saving", lake)
    assert landed(lake).height == 90
    with mosquitto.down():
        assert "Could not reach the MQTT broker" in drain(lake)[0]
        assert lake.status().alerts == ["failing_sources"]
    publish(mosquitto, "fleet/b", fixes(range(150, 200)))
    assert (drain(lake), drain(lake)) == (["landed 110 messages"], [])
    assert "failing_sources" not in lake.status().alerts
    assert_each_once_in_silver(lake, 200)


@pytest.mark.parametrize("version", [5, "3.1.1"])
def test_a_kept_mqtt_connection_outlives_its_broker_and_the_topic_names_the_experiment(mosquitto, tmp_path, version):
    lake = lake_with(
        tmp_path / "lake", probes=mqtt_source(mosquitto, "experiment/#", version=version) | {"every_s": 1e-3}
    )
    times = [(NOON + timedelta(minutes=n)).isoformat() for n in range(45)]
    sent = encoded({"timestamp": at, "sample": json.dumps({"phi2": 0.6})} for at in times)
    sources = Sources(lake)
    sources.drain()
    publish(mosquitto, TOPIC, sent[:40])
    with mosquitto.down():
        pass
    publish(mosquitto, TOPIC, sent[40:])
    assert [each.reason for each in sources.drain()] == ["landed 45 messages"]
    sources.close()
    assert landed(lake)["body"].to_list() == sent
    found = validated(lake).sound("measurement")
    assert found.select("experiment_id", "device_id").rows() == [("barley-n", "msq-0417")] * 45


def test_mqtt_losses_and_refusals_are_told_and_a_password_is_not_sent_in_the_clear_unasked(
    mosquitto, tmp_path, monkeypatch
):
    assert "which a password turns on" in drain(lake_with(tmp_path, a=mqtt_source(mosquitto, "a", tls=None)))[0]
    lake = lake_with(tmp_path, a=mqtt_source(mosquitto, "a"))
    drain(lake)
    with mosquitto.down():
        (mosquitto.folder / "mosquitto.db").unlink()
    assert "lost the session" in drain(lake)[0]
    assert drain(lake) == []
    monkeypatch.setenv("COOP_PASSWORD", "wrong")
    assert "refused (Not authorized)" in drain(lake_with(tmp_path, a=mqtt_source(mosquitto, "a")))[0]


def test_kinesis_records_reach_silver_once_through_kills_an_outage_and_resharding(moto, spark, tmp_path):
    import boto3

    lake = lake_with(
        tmp_path / "lake", relay={"kinesis": {"stream": "fleet", "region": "us-east-1", "batch_messages": 20}}
    )

    def put(numbers):
        records = [{"Data": body, "PartitionKey": str(n)} for n, body in zip(numbers, fixes(numbers), strict=True)]
        client.put_records(StreamName="fleet", Records=records)

    with aws_at(moto.port):
        client = boto3.client("kinesis", region_name="us-east-1")
        assert "ResourceNotFoundException" in drain(lake)[0]
        client.create_stream(StreamName="fleet", ShardCount=1)
        put(range(100))
        killed_while("landing", lake)
        killed_while("saving", lake)
        assert landed(lake).height == 60
        with aws_at(free_port()):
            assert "EndpointConnectionError" in drain(lake)[0]
        assert drain(lake) == ["landed 40 messages"]
        client.split_shard(StreamName="fleet", ShardToSplit="shardId-000000000000", NewStartingHashKey=str(2**127))
        put(range(100, 150))
        client.merge_shards(
            StreamName="fleet", ShardToMerge="shardId-000000000001", AdjacentShardToMerge="shardId-000000000002"
        )
        put(range(150, 200))
        assert (drain(lake), drain(lake)) == (["landed 100 messages"], [])
    assert landed(lake)["partition"].n_unique() == 4
    assert_each_once_in_silver(lake, 200)


def test_kafka_messages_reach_silver_once_through_a_kill_and_a_restart(kafka, spark, tmp_path, monkeypatch, caplog):
    login = {"user": "coop", "password": PASSWORD, "tls": False}
    source = {"servers": f"127.0.0.1:{kafka.port}", "topics": "fleet", "batch_messages": 60} | login
    lake = lake_with(tmp_path / "lake", fleet={"kafka": source})
    caplog.set_level(logging.DEBUG, "acrelake")

    produce(kafka, lake, fixes(range(150)))
    killed_while("saving", lake)
    before = landed(lake).height
    assert 60 < before <= 120
    with kafka.down():
        impatient = {"request.timeout.ms": "500", "default.api.timeout.ms": "500"}
        hasty = Lake(lake.path, settings={"sources": {"fleet": {"kafka": {"options": impatient}}}})
        assert "Could not read Kafka" in drain(hasty)[0]
    eventually(produce)(kafka, lake, [*fixes(range(150, 200)), None])
    monkeypatch.setattr(micro_batches, "BATCH_BYTES", 5_000)
    assert (drain(lake), drain(lake)) == ([f"landed {201 - before} messages"], [])
    assert max(len(body) for (body,) in rows(lake, "SELECT body FROM bronze.payloads ORDER BY received_at")[2:]) < 9_000
    monkeypatch.setenv("COOP_PASSWORD", f"not {SECRET}")
    assert "Authentication failed" in drain(lake)[0]
    assert_each_once_in_silver(lake, 200)
    assert SECRET not in caplog.text


def test_kafka_says_once_what_it_deleted_unread(kafka, spark, tmp_path):
    servers = f"127.0.0.1:{kafka.open_port}"
    lake = lake_with(tmp_path, a={"kafka": {"servers": servers, "topics": "brief", "batch_messages": 1}})
    assert "UnknownTopicOrPartition" in drain(lake)[0]
    client = with_kafka(lake.store.session)._jvm.org.apache.kafka
    admin = client.clients.admin.AdminClient.create({"bootstrap.servers": servers})
    admin.createTopics([client.clients.admin.NewTopic("brief", {0: [1]})]).all().get()
    assert drain(lake) == []
    produce(kafka, lake, fixes(range(5)), "brief")
    # py4j finds the instance method of this name, and not the static one.
    before = JavaMember(
        "beforeOffset", admin, "z:org.apache.kafka.clients.admin.RecordsToDelete", admin._gateway_client
    )
    admin.deleteRecords({client.common.TopicPartition("brief", 0): before(3)}).all().get()
    admin.close()
    with closing(connect(lake.settings.sources["a"].connection, to := Destination(lake.store, "a", None))) as feed:
        next(land_batches(feed, to))  # This drain is cut off before it can tell.
    assert "Kafka deleted 3 messages unread" in drain(lake)[0]
    assert (drain(lake), landed(lake)["position"].to_list()) == ([], ["3", "4"])


def test_kafka_skips_nothing_when_its_query_is_stopped_from_outside(kafka, spark, tmp_path):
    source = {"servers": f"127.0.0.1:{kafka.open_port}", "topics": "stopped", "batch_messages": 2}
    lake = lake_with(tmp_path, a={"kafka": source})
    produce(kafka, lake, fixes(range(8)), "stopped")
    to = Destination(lake.store, "a", None)
    for _ in land_batches(connect(lake.settings.sources["a"].connection, to), to):
        for query in spark.streams.active:
            Thread(target=query.stop).start()  # It waits for this batch.
            eventually(lambda query=query: not query.isActive)
    assert landed(lake).height < 8
    drain(lake)
    assert landed(lake).height == 8
