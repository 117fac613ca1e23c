// Every value reaches the page through textContent or a property, never as markup.
const content = JSON.parse(document.getElementById("content").textContent);
const byId = (id) => document.getElementById(id);

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

// key: [heading, decimals (none for text), explanation]
const COLUMNS = {
  target: ["Target"],
  status: ["Status"],
  name: ["Model"],
  names: ["Chains"],
  pair: ["Chains"],
  residues: ["Residues", 0],
  chains: ["Chains", 0],
  ranking_confidence: ["Confidence", 3, "0.8 ipTM + 0.2 pTM for complexes, otherwise the mean pLDDT"],
  plddt: ["pLDDT", 1, "Mean confidence per residue, 0 to 100"],
  ptm: ["pTM", 2, "Confidence in the whole fold, 0 to 1"],
  iptm: ["ipTM", 2, "Confidence in how the chains are placed, 0 to 1"],
  ipsae: ["ipSAE", 2, "Like ipTM, over the residue pairs with a PAE below 10 Å"],
  pdockq: ["pDockQ", 2, "From the number of contacts and their pLDDT"],
  pdockq2: ["pDockQ2", 2, "From the PAE and pLDDT of the contacts; IPSAE's variant"],
  lis: ["LIS", 2, "Local interaction score, over the residue pairs with a PAE below 12 Å"],
  interface_pae: ["Interface PAE", 1, "Mean over the contacts, in Å"],
  contacts: ["Contacts", 0, "Residue pairs with C-beta atoms within 8 Å"],
  clashes: ["Clashes", 0, "Overlapping heavy atoms of the two chains, before any relaxation"],
  msa_rows: ["MSA rows", 0],
  paired_rows: ["Paired rows", 0],
  unpaired_rows: ["Unpaired rows", 0],
  templates: ["Templates", undefined, "Best first. Multimer models and monomer models 1 and 2 use the first four"],
  recycles: ["Recycles", 0],
  seconds: ["Seconds", 0],
  relaxed: ["Relaxed"],
};
const isNumeric = (key) => COLUMNS[key][1] !== undefined;
const present = (keys, rows) => keys.filter((key) => rows.some((row) => row[key] != null));

function formatted(key, value) {
  if (value == null) return "";
  if (Array.isArray(value)) return value.join(", ") || "none";
  return isNumeric(key) ? value.toFixed(COLUMNS[key][1]) : value;
}

function cell(key, row) {
  return element("td", { className: isNumeric(key) ? "number" : "" }, formatted(key, row[key]));
}

function heading(key, child = COLUMNS[key][0]) {
  return element("th", { className: isNumeric(key) ? "number" : "", title: COLUMNS[key][2] ?? "", scope: "col" }, child);
}

function fillTable(table, headings, lines) {
  table.replaceChildren(element("thead", {}, element("tr", {}, ...headings)), element("tbody", {}, ...lines));
}

function plainTable(id, keys, rows) {
  const shown = present(keys, rows);
  const lines = rows.map((row) => element("tr", {}, ...shown.map((key) => cell(key, row))));
  fillTable(byId(id), shown.map((key) => heading(key)), lines);
}

// A page on disk may not fetch files, but it may load scripts.
function loadScript(src) {
  return new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`${src} is missing. Keep the _report folder beside this page.`));
    document.head.append(element("script", { src, charset: "utf-8", onload, onerror }));
  });
}
