function rampColour(ramp, share) {
  const place = Math.min(Math.max(share, 0), 1) * (ramp.length - 1), low = Math.min(Math.floor(place), ramp.length - 2);
  return `color-mix(in srgb, ${ramp[low + 1]} ${Math.round(100 * (place - low))}%, ${ramp[low]})`;
}

function screenCell(row, key) {
  if (!row) return element("td");
  const score = row[key];
  const made = element("td", { title: `${row.target}: ${row.status}` }, formatted(key, score) || (row.status === "failed" ? "×" : "·"));
  if (score != null) made.style = `background: ${rampColour(content.screen.ramp, score)}; color: ${score > 0.6 ? "#fff" : "inherit"}`;
  made.onclick = () => choose(row);
  return made;
}

function drawScreen() {
  const { baits, candidates, cells } = content.screen, key = byId("screen-score").value;
  const headings = ["", ...candidates].map((name) => element("th", { title: name }, element("span", {}, name)));
  const lines = baits.map((bait, index) =>
    element("tr", {}, element("th", { scope: "row" }, bait), ...cells[index].map((n) => screenCell(content.rows[n], key))),
  );
  fillTable(byId("heat-map"), headings, lines);
}

if (content.screen) {
  const scores = ["iptm", "ipsae", "pdockq", "pdockq2", "lis"];
  byId("screen").hidden = false;
  byId("heat-map").classList.toggle("crowded", content.screen.candidates.length > 14);
  byId("screen-ramp").style.background = `linear-gradient(to right, ${content.screen.ramp})`;
  byId("screen-score").append(...scores.map((value) => element("option", { value }, COLUMNS[value][0])));
  byId("screen-score").onchange = drawScreen;
  drawScreen();
}
