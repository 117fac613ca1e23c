const PLDDT_BANDS = [
  [90, "#0053d6", "very high, above 90"],
  [70, "#65cbf3", "confident, 70 to 90"],
  [50, "#ffdb13", "low, 50 to 70"],
  [-Infinity, "#ff7d45", "very low, below 50"],
];
const CHAIN_COLOURS = ["#3b7dd8", "#e8853d", "#3fa66b", "#c95a9c", "#8a6bd1", "#d1b32c", "#3bb5c4", "#c9504a", "#7b8794"];
const PDB_CHAINS = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const BACKBONE = ["N", "CA", "C", "O"];
const chainColour = (index) => CHAIN_COLOURS[index % CHAIN_COLOURS.length];

let viewerLoaded, viewer, drawnChains;

// 3Dmol.js assigns secondary structure when it parses PDB text. Names that do not fit its columns go in `origins`.
function backboneModel(chains) {
  const lines = [], origins = [];
  chains.forEach((chain, chainIndex) => {
    for (const [name, number, plddt, ...hundredths] of chain.residues) {
      BACKBONE.forEach((atom, slot) => {
        const position = hundredths.slice(3 * slot, 3 * slot + 3).map((x) => (x / 100).toFixed(2).padStart(8));
        const serial = String((lines.length + 1) % 100000).padStart(5);
        const place = PDB_CHAINS[chainIndex % PDB_CHAINS.length] + String(number % 10000).padStart(4);
        lines.push(`ATOM  ${serial}  ${atom.padEnd(3)} ${name} ${place}    ${position.join("")}  1.00  0.00           ${atom[0]}`);
        origins.push({ chainIndex, plddt, label: `${chain.name} ${name} ${number}, pLDDT ${plddt}` });
      });
    }
  });
  return { text: lines.join("\n"), origins };
}

// zoomTo fits a sphere around the origin into the view's height, and the view is wider than high.
function fillingZoom(atoms) {
  const most = (measure) => atoms.reduce((largest, atom) => Math.max(largest, Math.abs(measure(atom))), 5);
  const aspect = byId("viewer").clientWidth / byId("viewer").clientHeight;
  const radius = most(({ x, y, z }) => Math.hypot(x, y, z));
  return (0.85 * radius) / Math.max(most(({ y }) => y), most(({ x }) => x) / aspect);
}

async function drawStructure(chains) {
  drawnChains = chains;
  try {
    await (viewerLoaded ??= loadScript("_report/viewer.js"));
    if (drawnChains !== chains) return;
    if (!viewer && !document.createElement("canvas").getContext("webgl")) throw new Error("The 3D view needs WebGL.");
    viewer ??= $3Dmol.createViewer(byId("viewer"), { backgroundColor: "white", antialias: true });
  } catch (error) {
    byId("viewer").replaceChildren(element("p", { className: "note" }, error.message));
    return;
  }
  const { text, origins } = backboneModel(chains);
  viewer.clear();
  viewer.resize();
  const atoms = viewer.addModel(text, "pdb").selectedAtoms({});
  atoms.forEach((atom, index) => (atom.origin = origins[index]));
  const showLabel = (label) => (byId("hovered").textContent = label);
  viewer.setHoverable({}, true, (atom) => showLabel(atom.origin.label), () => showLabel(""));
  viewer.zoomTo();
  viewer.zoom(fillingZoom(atoms));
  colourStructure();
}

function colourStructure() {
  if (!viewer) return;
  const byChain = document.querySelector("input[name=colour]:checked").value === "chain";
  const colorfunc = ({ origin }) =>
    byChain ? chainColour(origin.chainIndex) : PLDDT_BANDS.find(([least]) => origin.plddt >= least)[1];
  viewer.setStyle({}, { cartoon: { colorfunc, arrows: true } });
  viewer.render();
  const keys = byChain
    ? drawnChains.map((chain, index) => [chainColour(index), chain.name])
    : PLDDT_BANDS.map((band) => band.slice(1));
  const swatches = keys.flatMap(([colour, label]) => [element("i", { style: `background: ${colour}` }), label]);
  byId("viewer-legend").replaceChildren(...swatches);
}

for (const input of document.getElementsByName("colour")) input.onchange = colourStructure;
