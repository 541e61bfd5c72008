// Shows one chat room in Chromium and in Electric's client, for the test that `make node` runs.
// Usage: node browser.mjs TOOLS FOLDER TOKEN
//
// It reads the Feed's addresses from FOLDER/endpoints, and keeps FOLDER/seen.json current.
// It saves FOLDER/page.png whenever that file is missing.

import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import http from "node:http";
import { createRequire } from "node:module";
import net from "node:net";
import { setTimeout } from "node:timers/promises";

const [tools, folder, token] = process.argv.slice(2);
const require = createRequire(`${tools}/`);
const { chromium } = require("playwright-core");
const { Shape, ShapeStream } = require("@electric-sql/client");

// The test node has no kube-proxy, so this spreads connections over the Service's endpoints.
let turn = 0;
net.createServer((client) => {
  const endpoints = readFileSync(`${folder}/endpoints`, "utf8").split(" ");
  const replica = net.connect(8080, endpoints[turn++ % endpoints.length]);
  client.on("error", () => replica.destroy()).pipe(replica);
  replica.on("error", () => client.destroy()).pipe(client);
}).listen(8001, "127.0.0.1");
const feed = "http://127.0.0.1:8001";

const html = readFileSync(new URL("../../examples/chat.html", import.meta.url));
http.createServer((_, response) => response.setHeader("content-type", "text/html").end(html)).listen(8000, "127.0.0.1");

const browser = await chromium.launch({ executablePath: "/usr/bin/chromium", args: ["--no-proxy-server"] });
const page = await browser.newPage({ viewport: { width: 700, height: 560 } });
await page.goto(`http://127.0.0.1:8000/#${new URLSearchParams({ feed, room: 1, token })}`);

// Whether a message that says "hush" has reached the page or Electric's client, even for a moment.
let hasLeaked = false;
const network = await page.context().newCDPSession(page);
network.on("Network.eventSourceMessageReceived", ({ data }) => (hasLeaked ||= data.includes("hush")));
await network.send("Network.enable");

let refusal = null;
const [messages, totals] = ["messages", "totals"].map((table) => {
  const stream = new ShapeStream({
    url: `${feed}/v1/shape`,
    params: { table, room_id: "1" },
    headers: { authorization: `Bearer ${token}` },
    onError: (error) => {
      // Returning an object has the client try again. It needs that if a response is cut off.
      if (error.status !== 403) return {};
      refusal = error.status;
    },
  });
  stream.subscribe((batch) => (hasLeaked ||= batch.some(({ value }) => value?.body === "hush")), () => {});
  return new Shape(stream);
});

for (;; await setTimeout(100)) {
  const texts = (selector) => page.locator(selector).allTextContents();
  const seen = {
    page: { messages: await texts("li"), totals: (await texts("#totals"))[0] },
    electric: {
      messages: messages.currentRows.sort((a, b) => a.id - b.id).map((row) => `${row.body ?? ""}♥ ${row.likes}`),
      totals: totals.currentRows.map((row) => `${row.messages} messages, ${row.likes} likes`).join(),
    },
    status: (await texts("#status"))[0],
    refusal,
    hasLeaked,
  };
  writeFileSync(`${folder}/seen.tmp`, JSON.stringify(seen));
  renameSync(`${folder}/seen.tmp`, `${folder}/seen.json`);
  if (!existsSync(`${folder}/page.png`)) await page.screenshot({ path: `${folder}/page.png` });
}
