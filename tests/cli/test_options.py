"""Options that several commands share."""


def test_data_option_keeps_double_slashes_in_pipe_command(run, tmp_path):
    (tmp_path / "spk2utt").write_text("ann a//1\nbo b//1\n")
    data = "ark:printf 'a//1 [ 1 0.5 ]\\nb//1 [ 0.5 2 ]\\n' |"
    status, _, errors = run(f'enroll --data "{data}" --enroll spk2utt --allow-commands --out m')
    assert status == 0, errors
