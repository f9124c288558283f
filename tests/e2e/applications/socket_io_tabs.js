// Tabs that long-poll, and print a line for each event. Each answers a broadcast with a round trip of its own.
import { io } from "socket.io-client";

const [url, count] = process.argv.slice(2);
for (let tab = 0; tab < Number(count); tab++) {
  const socket = io(url, { transports: ["polling"], forceNew: true, reconnection: false });
  socket.on("connect", () => console.log("connected"));
  socket.on("connect_error", (error) => console.log("failed", error.message));
  socket.on("disconnect", (reason) => console.log("failed", reason));
  socket.on("news", async () => console.log((await socket.emitWithAck("echo", tab)) === tab ? "echoed" : "failed"));
}
