// What an application does without Stockade: a statement a request, prepared, on a pool of 10.
//
//   GET /users/:id   runs $READ_SQL with the id, and shares one query among equal requests
//   POST /events     runs $WRITE_SQL with the JSON body's values, in order
import Fastify from "fastify";
import pg from "pg";

const { DATABASE_URL, PORT, READ_SQL = "", WRITE_SQL = "" } = process.env;
const pool = new pg.Pool({ connectionString: DATABASE_URL, max: 10 });
const app = Fastify();

/** @type {Map<string, Promise<pg.QueryResult>>} */
const flights = new Map();

app.get("/users/:id", async (request, reply) => {
  const { id } = /** @type {{id: string}} */ (request.params);
  let flight = flights.get(id);
  if (!flight) {
    flight = pool.query({ name: "read", text: READ_SQL, values: [id] }).finally(() => flights.delete(id));
    flights.set(id, flight);
  }
  return (await flight).rows[0] ?? reply.code(404).send();
});

app.post("/events", async (request, reply) => {
  await pool.query({ name: "write", text: WRITE_SQL, values: Object.values(Object(request.body)) });
  return reply.code(202).send({});
});

await app.listen({ host: "127.0.0.1", port: Number(PORT), backlog: 4096 });
