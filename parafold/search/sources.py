"""Which engine searches which database. Each is looked for, and checked, when a target first needs it."""

import logging
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path

from parafold.errors import SearchError
from parafold.features.pdb_templates import PdbMirror, parse_obsolete
from parafold.presets import Family
from parafold.search.databases import LAYOUTS, locate, open_database, require
from parafold.search.engine import Search
from parafold.search.hhsuite import HhsuiteSearch
from parafold.search.hmmer import HmmerSearch
from parafold.search.mmseqs import ColabfoldSearch, MmseqsSearch
from parafold.search.own_files import AlignmentFile
from parafold.search.programs import find_program, require_program
from parafold.search.server import ServerSearch
from parafold.search.settings import Settings

log = logging.getLogger(__name__)

Source = Search | AlignmentFile

MAX_ROWS = {"uniref90": 10_000, "mgnify": 501, "uniprot": 50_000}  # with the query; BFD has no cap


class Sources:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._search = cache(self._find_search)
        self.template_search = cache(self._find_template_search)

    def unpaired(self, precomputed: Mapping[str, Path]) -> tuple[Source, ...]:
        """In the order in which their rows are joined. The first is also the template search's query."""
        mode = self.settings.msa_mode
        if mode == "single_sequence":
            return ()
        if not precomputed and (mode == "server" or self._has_colabfold_databases):
            return (self._search("server" if mode == "server" else "colabfold"),)
        preset = self.settings.db_preset
        if preset == "auto" and (kept := {"bfd", "small_bfd"} & precomputed.keys()):
            bfd = min(kept)
        else:
            bfd = "bfd" if self._uses_full_dbs else "small_bfd"
        return tuple(self._file_or_search(name, precomputed) for name in ("uniref90", bfd, "mgnify"))

    def pairing(self, precomputed: Mapping[str, Path]) -> Source | None:
        """What gives one chain's homologues with their species. The server has none: it pairs a whole complex."""
        mode = self.settings.msa_mode
        if mode == "single_sequence" or (mode == "server" and "uniprot" not in precomputed):
            return None
        if self._has_colabfold_databases and "uniprot" not in precomputed:
            return self._search("colabfold_pairing")
        return self._file_or_search("uniprot", precomputed)

    def _file_or_search(self, name: str, precomputed: Mapping[str, Path]) -> Source:
        return AlignmentFile(precomputed[name], MAX_ROWS.get(name)) if name in precomputed else self._search(name)

    @cached_property
    def _has_colabfold_databases(self) -> bool:
        return self.settings.msa_mode == "mmseqs2" and locate("colabfold_uniref", self.settings) is not None

    @cached_property
    def _uses_full_dbs(self) -> bool:
        settings = self.settings
        if settings.msa_mode == "mmseqs2" and settings.db_preset == "full_dbs":
            raise SearchError("MMseqs2 cannot read the full BFD, which is HHblits' alone. Use --db_preset reduced_dbs.")
        if settings.db_preset != "auto" or settings.msa_mode == "mmseqs2":
            return settings.db_preset == "full_dbs"
        for name in ("bfd", "small_bfd"):
            if LAYOUTS[name].flag in settings.database_paths:
                return name == "bfd"
        if not locate("small_bfd", settings):
            return bool(locate("bfd", settings) or locate("uniref30", settings))
        if not (locate("bfd", settings) and locate("uniref30", settings)):
            return False
        if not find_program("hhblits", settings):
            log.warning("Using reduced_dbs: the full databases are there too, but hhblits is not installed.")
            return False
        return True

    def _find_search(self, name: str) -> Search:
        settings = self.settings
        if name == "server":
            return ServerSearch(settings.msa_server_url)
        if name == "bfd":
            databases = (open_database("bfd", settings), open_database("uniref30", settings))
            return HhsuiteSearch("hhblits", require_program("hhblits", settings, "--db_preset full_dbs"), databases)
        if settings.msa_mode != "mmseqs2":
            return HmmerSearch(open_database(name, settings), MAX_ROWS.get(name))
        program = require_program("mmseqs", settings, "--msa_mode mmseqs2")
        if name in LAYOUTS:
            converted_dir = settings.search_cache_dir / "mmseqs"
            return MmseqsSearch(program, open_database(name, settings), MAX_ROWS.get(name), converted_dir)
        uniref = open_database("colabfold_uniref", settings)
        if name == "colabfold_pairing":
            if not Path(f"{uniref.path}_mapping").exists():
                raise SearchError(f"Pairing needs the taxa in {uniref.path}_mapping, or use --pair_mode unpaired.")
            return ColabfoldSearch(program, uniref, for_pairing=True)
        if locate("colabfold_envdb", settings):
            return ColabfoldSearch(program, uniref, open_database("colabfold_envdb", settings))
        log.warning("ColabFold's environmental database is not there, so only UniRef is searched.")
        return ColabfoldSearch(program, uniref)

    def _find_template_search(self, family: Family) -> Search | None:
        settings = self.settings
        engine = self._automatic_engine(family) if settings.template_search == "auto" else settings.template_search
        if engine == "none":
            return None
        if not self.mirror.mmcif_dir.is_dir():
            raise SearchError(f"--template_mmcif_dir {self.mirror.mmcif_dir} is not a folder.")
        if engine == "hmmsearch":
            return HmmerSearch(open_database("pdb_seqres", settings), for_templates=True)
        program = require_program("hhsearch", settings, "The template search in pdb70")
        return HhsuiteSearch("hhsearch", program, (open_database("pdb70", settings),))

    def _automatic_engine(self, family: Family) -> str:
        settings = self.settings
        has_databases = settings.data_dir or settings.database_paths
        if settings.template_dir or settings.msa_mode == "single_sequence" or not has_databases:
            return "none"
        if not locate("mmcif_files", settings):
            log.warning("No templates are used: there is no %s.", LAYOUTS["mmcif_files"].path)
            return "none"
        if family == "monomer" and locate("pdb70", settings) and self._can_search_pdb70():
            return "hhsearch"
        if locate("pdb_seqres", settings):
            return "hmmsearch"
        log.warning("No templates are used for %ss: there is no %s.", family, LAYOUTS["pdb_seqres"].path)
        return "none"

    def _can_search_pdb70(self) -> bool:
        if not find_program("hhsearch", self.settings):
            log.warning("pdb70 is not searched for templates: hhsearch is not installed (the hhsuite package has it).")
            return False
        try:
            open_database("pdb70", self.settings)
        except SearchError as fault:
            if LAYOUTS["pdb70"].flag in self.settings.database_paths:
                raise
            log.warning("pdb70 is not searched for templates. %s", fault)
            return False
        return True

    @cached_property
    def mirror(self) -> PdbMirror:
        folder, obsolete = require("mmcif_files", self.settings), locate("obsolete", self.settings)
        if obsolete is None:
            log.warning("There is no %s, so hits on obsolete entries are not replaced.", LAYOUTS["obsolete"].path)
            return PdbMirror(folder, {})
        try:
            return PdbMirror(folder, parse_obsolete(obsolete.read_text(errors="replace")))
        except OSError as error:
            raise SearchError(f"Cannot read the list of obsolete entries {obsolete}: {error.strerror}.") from error
