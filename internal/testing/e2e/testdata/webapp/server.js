// A guest book that keeps its entries in PostgreSQL, and greets each WebSocket.
const { execFileSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const { createServer } = require("node:http");

const sql = (query) => execFileSync("psql", ["-Atqc", query], { encoding: "utf8" }).trim();
sql("CREATE TABLE guests (name text); INSERT INTO guests VALUES ('Ada')");

const server = createServer((request, response) => {
  if (request.method === "POST") sql("INSERT INTO guests VALUES ('Grace')");
  response.setHeader("Content-Type", "text/html");
  response.end(`<h1>Guests: ${sql("SELECT count(*) FROM guests")}</h1><p id="live"></p><p id="cookies">${request.headers.cookie ?? "none"}</p>
    <script>new WebSocket("ws://" + location.host).onmessage = (event) => (live.textContent = event.data)</script>`);
});
server.on("upgrade", (request, socket) => {
  const accept = createHash("sha1").update(request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11").digest("base64");
  socket.on("error", () => {});
  socket.write(`HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  socket.write(Buffer.concat([Buffer.from([0x81, 9]), Buffer.from("connected")]));
});
server.listen(process.env.PORT, "127.0.0.1", () => console.log("serving with", process.env.APP_TOKEN));
