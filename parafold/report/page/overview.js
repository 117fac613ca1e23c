const MOST_LINES = 2000; // more would make sorting and typing slow; the filter reaches the rest
const SCORES = ["residues", "chains", "plddt", "ptm", "iptm", "ipsae", "pdockq", "pdockq2", "lis", "msa_rows", "seconds"];
const scoreKeys = present(SCORES, content.rows);
const hasRelaxed = content.rows.some((row) => row.relaxed && row.relaxed !== "no");
const keys = ["target", "status", ...scoreKeys, ...(hasRelaxed ? ["relaxed"] : [])];
const notices = content.rows.map((row) => row.weights_notice).filter(Boolean);
const hasMixedWeights = notices.length > 0 && content.rows.some((row) => row.status === "done" && !row.weights_notice);
const collator = new Intl.Collator(undefined, { numeric: true });
const order = { key: ["iptm", "plddt", "target"].find((key) => keys.includes(key)) };
order.descending = isNumeric(order.key);
const lineOf = new Map();

function compare(first, second) {
  const a = first[order.key], b = second[order.key];
  if (a == null || b == null) return (a == null) - (b == null); // empty cells go last, in either direction
  return (isNumeric(order.key) ? a - b : collator.compare(a, b)) * (order.descending ? -1 : 1);
}

function sortBy(key) {
  order.descending = key === order.key ? !order.descending : isNumeric(key);
  order.key = key;
  drawTargets();
}

// A word is looked for in the name, the status and the cause. One such as ipsae>0.6 compares a column.
function filterTests() {
  const words = byId("filter").value.toLowerCase().replace(/\s*([<>]=?)\s*(?=[\d.])/g, "$1").split(/\s+/);
  return words.map((word) => {
    const [, key, sign, orEqual, limit] = word.match(/^(\w+)([<>])(=?)([\d.]+)$/) ?? [];
    if (!SCORES.includes(key)) return (row) => [row.target, row.status, row.stage, row.message].join(" ").toLowerCase().includes(word);
    return (row) => (sign === ">" ? row[key] > +limit : row[key] < +limit) || (orEqual && row[key] === +limit);
  });
}

function targetLine(row) {
  const name = element("td", { title: row.target }, element("a", { href: `#${encodeURIComponent(row.target)}` }, row.target));
  const status = element("td", {}, element("span", { className: `status ${row.status}` }, row.status));
  if (hasMixedWeights && row.weights_notice) status.append(" ", element("span", { className: "status failed" }, "unofficial"));
  const cause = [row.stage, row.message].filter(Boolean).join(": ");
  const rest =
    row.status === "done"
      ? keys.slice(2).map((key) => cell(key, row))
      : [element("td", { className: "cause", colSpan: Math.max(keys.length - 2, 1), title: cause }, cause)];
  return element("tr", { onclick: () => choose(row) }, name, status, ...rest);
}

function drawTargets() {
  const tests = filterTests(), status = byId("status").value;
  const rows = content.rows.filter((row) => (!status || row.status === status) && tests.every((test) => test(row))).sort(compare);
  const headings = keys.map((key) => {
    const made = heading(key, element("button", {}, COLUMNS[key][0]));
    made.onclick = () => sortBy(key);
    if (key === order.key) made.setAttribute("aria-sort", order.descending ? "descending" : "ascending");
    return made;
  });
  if (keys.length === 2) headings.push(element("th", { style: "width: 70%" }, "Cause"));
  const shown = rows.slice(0, MOST_LINES);
  for (const row of shown) if (!lineOf.has(row)) lineOf.set(row, targetLine(row));
  fillTable(byId("targets"), headings, shown.map((row) => lineOf.get(row)));
  lineOf.get(chosen)?.classList.add("chosen");
  byId("shown").textContent = `${shown.length} of ${content.rows.length} shown`;
  return shown;
}

function choose(row) {
  if (row === chosen) return;
  lineOf.get(chosen)?.classList.remove("chosen");
  lineOf.get(row)?.classList.add("chosen");
  if (chosen) location.hash = encodeURIComponent(row.target);
  showTarget(row);
  const isBelowSight = byId("target").getBoundingClientRect().top > 0.7 * window.innerHeight;
  if (location.hash && isBelowSight) byId("target").scrollIntoView();
}

function drawHeader() {
  document.title = `${content.title}: parafold report`;
  byId("title").textContent = content.title;
  byId("footer").textContent = `Made by parafold ${content.version}. The 3D view is 3Dmol.js.`;
  const counts = ["done", "running", "waiting", "failed"]
    .map((status) => [status, content.rows.filter((row) => row.status === status).length])
    .filter(([, count]) => count);
  byId("counts").textContent = counts.map(([status, count]) => `${count} ${status}`).join(", ");
  byId("status").append(...counts.map(([value, count]) => element("option", { value }, `${value} (${count})`)));
  const share = hasMixedWeights ? ` This applies to ${notices.length} of the targets, marked "unofficial".` : "";
  Object.assign(byId("banner"), { hidden: !notices.length, textContent: [...new Set(notices)].join(" ") + share });
}

const linked = () => content.rows.find((row) => `#${encodeURIComponent(row.target)}` === location.hash);
byId("filter").oninput = byId("status").onchange = drawTargets;
window.onhashchange = () => linked() && choose(linked());
drawHeader();
const [first] = drawTargets();
choose(linked() ?? first);
