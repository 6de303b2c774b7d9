// A target that costs next to nothing. It takes signed POSTs and counts their distinct ids.
// `GET /N` is answered, with the count, as soon as there are N.
import net from "node:net";
import process from "node:process";

const ids = new Set();
let waiting = [];

function answerWaiting() {
  const count = String(ids.size);
  for (const { socket } of waiting.filter(({ wanted }) => wanted <= ids.size)) {
    socket.write(`HTTP/1.1 200 OK\r\nContent-Length: ${count.length}\r\n\r\n${count}`);
  }
  waiting = waiting.filter(({ wanted }) => wanted > ids.size);
}

function answer(socket, head) {
  if (head.startsWith("GET /")) {
    waiting.push({ socket, wanted: parseInt(head.slice("GET /".length), 10) });
  } else if (/^webhook-signature: v1,/im.test(head)) {
    ids.add(/^webhook-id: (.+)/im.exec(head)[1]);
    socket.write("HTTP/1.1 204 No Content\r\n\r\n");
  } else {
    socket.write("HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n");
  }
  if (waiting.length > 0) answerWaiting();
}

// No client pipelines, so a chunk never holds parts of two requests.
function serve(socket) {
  let head = "";
  let bodyLeft = null;
  socket.on("error", () => socket.destroy());
  socket.on("data", (chunk) => {
    if (bodyLeft === null) {
      let end = -1;
      const unread = head.length + chunk.length;
      for (let at = 0; end < 0 && at < chunk.length; at += 1024) {
        head += chunk.toString("latin1", at, at + 1024);
        end = head.indexOf("\r\n\r\n");
      }
      if (end < 0) return;
      head = head.slice(0, end);
      bodyLeft = Number(/^content-length: (\d+)/im.exec(head)?.[1] ?? 0) - (unread - end - 4);
    } else {
      bodyLeft -= chunk.length;
    }
    if (bodyLeft > 0) return;
    answer(socket, head);
    [head, bodyLeft] = ["", null];
  });
}

net.createServer({ noDelay: true }, serve).listen(Number(process.argv[2]), "127.0.0.1");
