from tests.support.operator_table import PAGE, current_page


def test_the_table_in_the_docs_is_current():
    assert PAGE.read_text("utf-8") == current_page(), "run python -m tests.support.operator_table"
