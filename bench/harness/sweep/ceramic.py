"""The Ceramic commands and routes, on the sample events. P17 has them at scale."""

import json

from harness.install import PROJECT
from harness.sweep.routes import serving
from harness.sweep.site import Site

EVENTS = PROJECT / "examples/ceramic-notes.ndjson"


def everything(site: Site) -> None:
    site.time("`events import`, 7 events", "events import", EVENTS)
    named = "SELECT stream_id(stream_type, stream_cid) AS id FROM streams ORDER BY stream_type"
    _, model, *_, stream = site.run("sql", named).split()
    for _ in site.rounds():
        site.time("`events status`", "events status")
        site.time("`stream show`", "stream show", stream)
        site.time("`events rebuild`", "events rebuild")
    site.time("`events discard`", "events discard")
    with serving(site) as client:
        for _ in site.rounds():
            feed = client.time("GET /ceramic/feed/events?includeData=full")
            event = json.loads(feed)["events"][0]
            client.time(
                "POST /ceramic/events", json.dumps({"data": event["data"]}), "application/json"
            )
            client.time("POST /ceramic/interests/model/{model}", model=model)
            for path in [
                "ceramic/events/{cid}",
                "ceramic/streams/{stream}",
                "ceramic/experimental/events/model/{model}",
                "ceramic/experimental/interests",
                "ceramic/feed/resumeToken",
                "ceramic/liveness",
                "ui/streams",
                "ui/streams?id={stream}",
            ]:
                client.time(f"GET /{path}", cid=event["id"], stream=stream, model=model)
