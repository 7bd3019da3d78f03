"""The tests that `--store=postgres` skips, and why."""

_TWIN = "it is written in SQLite's dialect; tests/postgres has its twin"
_FILE = "it is about the store's file"
_BACKUP = "`pev backup` copies a file, and PostgreSQL has pg_dump"
_KEY = "it starts with no key, which only a SQLite store then makes"

SQLITE_ONLY = {
    "core/test_approvals.py::test_a_run_marked_approved_without_a_ledger_entry_*": _TWIN,
    "core/test_policy.py::test_a_store_that_was_deleted_stops_the_call": _FILE,
    "core/test_recovery.py::test_if_the_store_fails_after_the_tool_*": _TWIN,
    "core/test_reports.py::test_diagnose_finds_an_open_file_and_a_broken_store": _FILE,
    "proofs/test_check.py::test_a_cut_or_rewritten_log_fails_against_a_saved_checkpoint": _TWIN,
    "proofs/test_check.py::test_a_deleted_row_is_found_and_named": _TWIN,
    "proofs/test_check.py::test_an_added_row_is_found_and_named": _TWIN,
    "proofs/test_check.py::test_an_edit_of_any_column_of_any_table_is_found_and_named": _TWIN,
    "proofs/test_check.py::test_an_edit_that_stops_the_check_is_told_in_words": _TWIN,
    "proofs/test_check.py::test_it_says_how_much_no_signature_covers": _KEY,
    "proofs/test_check.py::test_odd_edits": "most need columns that take values of any type",
    "proofs/test_docs.py::test_the_examples_run": _BACKUP,
    "proofs/test_keys.py::test_a_key_that_is_lost_open_or_only_public_does_not_sign": _KEY,
    "proofs/test_keys.py::test_an_open_harness_seals_signs_and_sends_checkpoints": _KEY,
    "proofs/test_keys.py::test_the_key_can_come_from_the_environment": _KEY,
    "proofs/test_receipts.py::test_a_wrong_id_makes_no_key": _KEY,
    "proofs/test_retention.py::test_a_backup_taken_under_load_*": _BACKUP,
    "proofs/test_retention.py::test_a_backup_is_made_although_the_key_file_is_damaged*": _BACKUP,
    "proofs/test_retention.py::test_a_lost_or_changed_snapshot_is_named_*": _BACKUP,
    "proofs/test_retention.py::test_bad_requests_change_nothing": _BACKUP,
    "records/test_store.py::test_a_migration_keeps_the_records_and_is_all_or_nothing": _TWIN,
    "records/test_store.py::test_a_store_from_a_newer_version_is_refused_untouched": _TWIN,
    "records/test_store.py::test_commits_are_fsynced_to_a_private_wal_file": _FILE,
    "records/test_store.py::test_two_filters_page_*": "PostgreSQL plans by its own statistics",
    "records/test_store.py::test_every_filter_pages_on_an_index": _TWIN,
    "reports/test_receipts.py::test_a_call_that_is_hidden_in_the_store_*": "it edits a SQLite file",
}
