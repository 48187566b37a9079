// Ceramic's own clients against a running server.
// Usage: node clients.ts HTTP_URL FLIGHT_PORT, with CULLET_TOKEN set if the server wants it.

import assert from "node:assert/strict";
import { createFlightSqlClient } from "@ceramic-sdk/flight-sql-client";
import { CeramicClient } from "@ceramic-sdk/http-client";
import { ModelClient } from "@ceramic-sdk/model-client";
import { ModelInstanceClient } from "@ceramic-sdk/model-instance-client";
import type { ModelDefinition } from "@ceramic-sdk/model-protocol";
import { getAuthenticatedDID } from "@didtools/key-did";
import { tableFromIPC } from "apache-arrow";

const [url, flightPort] = process.argv.slice(2);
assert(url && flightPort, "usage: clients.ts HTTP_URL FLIGHT_PORT");
const token = process.env.CULLET_TOKEN;

const did = await getAuthenticatedDID(new Uint8Array(32).fill(7));
const ceramic = new CeramicClient({
  url,
  headers: token ? { Authorization: `Bearer ${token}` } : {},
});
const models = new ModelClient({ ceramic, did });
const documents = new ModelInstanceClient({ ceramic, did });
const flight = await createFlightSqlClient({
  host: "127.0.0.1",
  port: Number(flightPort),
  tls: false,
  headers: [],
  ...(token ? { token } : {}),
});

function rows(ipc: Buffer | null): Record<string, unknown>[] {
  assert(ipc, "the feed ended");
  return tableFromIPC(ipc)
    .toArray()
    .map((row) => row.toJSON());
}

function definition(accountRelation: ModelDefinition["accountRelation"]): ModelDefinition {
  return {
    version: "2.0",
    name: "Note",
    interface: false,
    implements: [],
    accountRelation,
    schema: {
      type: "object",
      properties: { title: { type: "string", maxLength: 20 }, stars: { type: "integer" } },
      required: ["title"],
      additionalProperties: false,
    },
  };
}

// A model, and a document that is read straight after each write.
assert.match((await ceramic.getVersion()).version ?? "", /^\d+\.\d+\.\d+/);
const note = definition({ type: "list" });
const model = await models.createDefinition(note);
assert.deepEqual(await models.getModelDefinition(model), note);
assert.deepEqual((await models.getPayload(model)).data, note);
if (token) {
  await ceramic.registerInterestModel(model.toString());
}
const created = await documents.createInstance({ model, content: { title: "first", stars: 0 } });
const streamID = created.baseID.toString();
for (let stars = 1; stars <= 5; stars++) {
  const { commitID } = await documents.updateDocument({
    streamID,
    newContent: { title: "first", stars },
  });
  const state = await documents.getDocumentState(streamID);
  assert.deepEqual(state.content, { title: "first", stars });
  assert.equal(state.commitID.toString(), commitID.toString());
  assert.equal(state.metadata.controller, did.id);
  assert.equal(state.metadata.model.toString(), model.toString());
}
assert("jws" in (await documents.getEvent(created)));
assert.equal((await ceramic.getEventsFeed()).events.length, 7);

// A write that breaks the model is kept and changes no state. A stranger's is refused.
await documents.updateDocument({ streamID, newContent: { title: "x".repeat(21) } });
const stranger = await getAuthenticatedDID(new Uint8Array(32).fill(8));
await assert.rejects(
  documents.updateDocument({ streamID, newContent: { title: "mine" }, controller: stranger }),
  /may not write/,
);
assert.equal((await documents.getDocumentState(streamID)).content?.stars, 5);

// Documents whose init event is unsigned.
for (const relation of [{ type: "single" as const }, { type: "set" as const, fields: ["title"] }]) {
  const modelDefinition = definition(relation);
  const content = { title: relation.type };
  const model = await models.createDefinition(modelDefinition);
  const { baseID } = await documents.createInstance({ model, modelDefinition, content });
  await documents.updateDocument({ streamID: baseID.toString(), newContent: content });
  assert.deepEqual((await documents.getDocumentState(baseID)).content, content);
}

// Listings, plain statements and prepared ones.
assert(rows(await flight.getCatalogs()).some((row) => row.catalog_name === "ceramic"));
assert.deepEqual(rows(await flight.getDbSchemas({ catalog: "ceramic" })), [
  { catalog_name: "ceramic", db_schema_name: "v0" },
]);
const tables = rows(await flight.getTables({ catalog: "ceramic", includeSchema: true }));
assert.equal(tables.length, 12);
for (const { table_name } of tables.filter((table) => table.table_name !== "time_conclusions")) {
  assert.equal(
    rows(await flight.query(`SELECT * FROM ceramic.v0.${table_name} LIMIT 2`)).length,
    2,
  );
}
const latest = await flight.preparedQuery(
  `SELECT stream_id(stream_type, stream_cid) AS id, data::varchar->'content'->>'stars' AS stars
   FROM stream_states
   WHERE stream_id_string(arrow_cast(dimension_extract(dimensions, 'model'), 'Binary')) = $model
     AND event_height > $height`,
  [
    ["$height", "1"],
    ["$model", model.toString()],
  ],
);
assert.deepEqual(rows(latest), [{ id: streamID, stars: "5" }]);
const invalid = "SELECT event_height FROM event_states WHERE cardinality(validation_errors) > 0";
assert.deepEqual(rows(await flight.query(invalid)), [{ event_height: 6 }]);

// A feed gives each later write as it comes, and the way to wait for one ends.
const [last] = rows(await flight.query("SELECT max(event_state_order) AS n FROM event_states"));
const feed = await flight.preparedFeedQuery(
  "SELECT cid_string(event_cid) AS cid FROM event_states_feed WHERE event_state_order > $1 LIMIT 3",
  [["$1", String(last?.n)]],
);
for (let stars = 6; stars <= 8; stars++) {
  const next = feed.next();
  const newContent = { title: "first", stars };
  const cid = (await documents.updateDocument({ streamID, newContent })).commitID.commit.toString();
  assert.deepEqual(rows(await next), [{ cid }]);
  const wait = `SELECT event_height FROM event_states_feed WHERE cid_string(event_cid) = '${cid}' LIMIT 1`;
  assert.deepEqual(rows(await flight.query(wait)), [{ event_height: stars }]);
}
assert.equal(await feed.next(), null);

console.log(streamID);
