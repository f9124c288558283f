// fauxqs on SQLite in $DATA_FOLDER. Its own launcher listens on every interface, so this one wires the same
// parts together and listens on loopback.
import { buildApp } from "fauxqs";

/** @param {string} file A module that the package does not export. */
const inner = (file) => import(new URL(file, import.meta.resolve("fauxqs")).href);

const stores = {
  sqsStore: new (await inner("sqs/sqsStore.js")).SqsStore(),
  snsStore: new (await inner("sns/snsStore.js")).SnsStore(),
  s3Store: new (await inner("s3/s3Store.js")).S3Store(),
};
stores.sqsStore.persistence = new (await inner("persistence.js")).PersistenceManager(process.env.DATA_FOLDER);

await buildApp({ logger: false, stores }).listen({ host: "127.0.0.1", port: Number(process.env.PORT) });
