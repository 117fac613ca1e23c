"""The ModelCIF categories that make an mmCIF file a predicted model, with pLDDT as its quality metric."""

from collections.abc import Sequence
from typing import Any

import gemmi

import parafold

_DICTIONARY_VERSION = "1.4.5"
_MEAN_PLDDT, _RESIDUE_PLDDT = 1, 2  # metric ids, as in the AlphaFold database

Row = dict[str, Any]  # None is written as "?", for unknown


def modelcif_text(model: gemmi.Structure, title: str) -> str:
    """`model` has its entities and label_seq set, and each residue's pLDDT as the B-factor of its atoms."""
    groups = gemmi.MmcifOutputGroups(True, cell=False, symmetry=False, group_pdb=True, auth_all=True)
    document = model.make_mmcif_document(groups)
    block = document.sole_block()
    entry = block.find_value("_entry.id")
    block.set_pairs("_struct.", {"entry_id": entry, "title": gemmi.cif.quote(title)}, raw=True)
    for category, rows in (_origin(model) | _sequences(model) | _quality(model)).items():
        if rows:
            block.set_mmcif_category(category, {key: [row[key] for row in rows] for key in rows[0]})
    block.move_item(block.get_index("_atom_site.id"), -1)
    return document.as_string()


def _origin(model: gemmi.Structure) -> dict[str, Sequence[Row]]:
    software = {"name": "parafold", "version": parafold.__version__, "classification": "model building"}
    data = [("model coordinates", model.name), *(("target", f"entity {entity.name}") for entity in model.entities)]
    return {
        "_audit_conform": [{"dict_name": "mmcif_ma.dic", "dict_version": _DICTIONARY_VERSION}],
        "_software": [{"pdbx_ordinal": 1, **software, "type": "package", "description": "AlphaFold 2"}],
        "_ma_software_group": [{"ordinal_id": 1, "group_id": 1, "software_id": 1}],
        "_ma_data": [{"id": n, "name": name, "content_type": kind} for n, (kind, name) in enumerate(data, start=1)],
        "_ma_target_entity": [
            {"entity_id": entity.name, "data_id": number, "origin": None}
            for number, entity in enumerate(model.entities, start=2)
        ],
        "_ma_target_entity_instance": [
            {"asym_id": chain, "entity_id": entity.name} for entity in model.entities for chain in entity.subchains
        ],
        "_ma_protocol_step": [
            {"ordinal_id": 1, "protocol_id": 1, "step_id": 1, "method_type": "modeling", "software_group_id": 1}
        ],
        "_ma_model_list": [
            {"ordinal_id": 1, "model_id": 1, "model_group_id": 1, "model_name": model.name}
            | {"data_id": 1, "model_type": "Ab initio model"}
        ],
    }


def _sequences(model: gemmi.Structure) -> dict[str, Sequence[Row]]:
    numbers = {(r.subchain, r.label_seq): r.seqid.num for chain in model[0] for r in chain}
    names = sorted({name for entity in model.entities for name in entity.full_sequence})
    return {
        "_chem_comp": [
            {"id": name, "type": "peptide linking" if name == "GLY" else "L-peptide linking"} for name in names
        ],
        "_pdbx_poly_seq_scheme": [
            {"asym_id": chain, "entity_id": entity.name, "seq_id": position, "mon_id": name}
            | dict.fromkeys(("pdb_seq_num", "auth_seq_num"), numbers.get((chain, position)))
            | {"pdb_strand_id": chain}
            for entity in model.entities
            for chain in entity.subchains
            for position, name in enumerate(entity.full_sequence, start=1)
        ],
    }


def _quality(model: gemmi.Structure) -> dict[str, Sequence[Row]]:
    residues = [residue for chain in model[0] for residue in chain]
    if not residues:
        return {}
    mean = sum(residue[0].b_iso for residue in residues) / len(residues)
    return {
        "_ma_qa_metric": [
            {"id": number, "name": "pLDDT", "type": "pLDDT", "mode": mode, "software_group_id": 1}
            for number, mode in ((_MEAN_PLDDT, "global"), (_RESIDUE_PLDDT, "local"))
        ],
        "_ma_qa_metric_global": [
            {"ordinal_id": 1, "model_id": 1, "metric_id": _MEAN_PLDDT, "metric_value": f"{mean:.2f}"}
        ],
        "_ma_qa_metric_local": [
            {"ordinal_id": number, "model_id": 1, "label_asym_id": residue.subchain, "label_seq_id": residue.label_seq}
            | {"label_comp_id": residue.name, "metric_id": _RESIDUE_PLDDT, "metric_value": f"{residue[0].b_iso:.2f}"}
            for number, residue in enumerate(residues, start=1)
        ],
    }
