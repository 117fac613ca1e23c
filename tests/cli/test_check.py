import json

from parafold.cli.main import run_command

CAGE, VILLIN = "NLYIQWLKDGGPSSGRPPPS", "LSDEDFKAVFGMTRSAFANLPLWKQQNLKKEKGLF"


def test_targets_are_shown_with_length_and_memory(tmp_path, capsys):
    (tmp_path / "in.fasta").write_text(f">small one\n{CAGE}\n>large\n{VILLIN * 30}:{CAGE}\n")
    assert run_command(["check", str(tmp_path / "in.fasta"), "--json"]) == 0
    small, large = json.loads(capsys.readouterr().out)
    assert (small["name"], small["chains"], small["description"]) == ("small_one", [CAGE], "small one")
    assert large["gpu_bytes"] > small["gpu_bytes"]
    assert run_command(["check", str(tmp_path / "in.fasta")]) == 0
    assert capsys.readouterr().out.splitlines()[2].split()[:4] == [
        "large",
        "2",
        "1070",
        f"{large['gpu_bytes'] / 2**30:.1f}",
    ]


def test_a_screen_is_shown_and_a_mode_needs_its_lists(tmp_path, capsys):
    (tmp_path / "in.fasta").write_text(f">a\n{CAGE}\n>b\n{VILLIN}\n")
    assert run_command(["check", str(tmp_path / "in.fasta"), "--mode=all_vs_all", "--json"]) == 0
    assert [target["name"] for target in json.loads(capsys.readouterr().out)] == ["a_and_a", "a_and_b", "b_and_b"]
    assert run_command(["check", str(tmp_path / "in.fasta"), "--mode=pulldown"]) == 2
    assert "needs --protein_lists" in capsys.readouterr().err


def test_no_target_takes_the_place_of_the_report(tmp_path, capsys):
    (tmp_path / "in.fasta").write_text(">Summary.csv\nNLYIQWLKDGGPSSGRPPPS\n")
    assert run_command(["check", str(tmp_path / "in.fasta"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["name"].startswith("Summary.csv-")
