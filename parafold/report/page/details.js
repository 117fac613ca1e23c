let chosen;
const partOf = (row) => `_report/targets/${encodeURIComponent(row.target)}`;

function showMessage(text) {
  Object.assign(byId("target-message"), { textContent: text, hidden: !text });
}

function showTarget(row) {
  chosen = row;
  byId("target-name").textContent = row.target;
  byId("target-note").textContent = row.best_model ?? [row.status, row.stage].filter(Boolean).join(": ");
  showMessage([hasMixedWeights && row.weights_notice, row.message].filter(Boolean).join("\n"));
  const hideDetails = () => {
    byId("details").hidden = true;
    byId("files").replaceChildren();
  };
  if (row.status !== "done") return hideDetails();
  loadScript(`${partOf(row)}/details.js`).catch((error) => {
    if (row !== chosen) return;
    hideDetails();
    showMessage(error.message);
  });
}

// What each target's details.js calls.
function showDetails(name, details) {
  if (name !== chosen.target) return;
  byId("details").hidden = false;
  const links = details.files.map((file) => element("a", { href: `${encodeURIComponent(name)}/${file}` }, file));
  byId("files").replaceChildren(...links);
  for (const plot of ["pae", "plddt", "coverage"]) {
    const caption = byId(plot).firstElementChild, src = `${partOf(chosen)}/${plot}.png`;
    const image = details.plots.includes(plot)
      ? element("a", { href: src }, element("img", { src, alt: caption.firstChild.textContent.trim() }))
      : element("p", { className: "note" }, "This prediction has none.");
    byId(plot).replaceChildren(caption, image);
  }
  byId("interface-part").hidden = !details.interfaces.length;
  const pairs = details.interfaces.map((pair) => ({ ...pair, pair: pair.chains.join("-") }));
  plainTable("interfaces", ["pair", "iptm", "ipsae", "pdockq", "pdockq2", "lis", "interface_pae", "contacts", "clashes"], pairs);
  plainTable("predictions", ["name", "ranking_confidence", "plddt", "ptm", "iptm", "recycles", "seconds", "relaxed"], details.predictions);
  plainTable("chains", ["names", "residues", "paired_rows", "unpaired_rows", "templates"], details.chains);
  const facts = Object.entries(details.run).flatMap(([fact, text]) => [element("dt", {}, fact), element("dd", {}, text)]);
  byId("run").replaceChildren(...facts);
  drawStructure(details.backbone);
}
