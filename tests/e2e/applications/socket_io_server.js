// A Socket.IO server on default settings, which passes all other paths to the site behind it.
import http from "node:http";
import { Server } from "socket.io";

const [port, sitePort] = process.argv.slice(2).map(Number);
const server = http.createServer((request, response) => {
  if (request.url === "/broadcast") {
    io.emit("news");
    return response.end();
  }
  const options = { host: "127.0.0.1", port: sitePort, method: request.method, path: request.url, headers: request.headers };
  request.pipe(http.request(options, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))));
});
const io = new Server(server);
io.on("connection", (socket) => socket.on("echo", (value, acknowledge) => acknowledge(value)));
server.listen(port, "127.0.0.1");
