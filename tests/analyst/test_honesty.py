"""What the data cannot answer, what has two meanings, and the checks on the model's own SQL."""

import pytest

from tests.analyst.conftest import with_schema

HARD = "Which products have the same weight as Tart?"


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("What is the revenue in Narnia?", "No row has the value 'Narnia'"),
        ("What is the revenue in Frence?", "Did you mean 'France'?"),
        ("What is the profit by category?", "matches 'profit'"),
        ("How many unicorns are there?", "anything on 'unicorns'"),
        ("Which category grew fastest in 1999?", "too little data"),
    ],
)
def test_what_the_data_lacks_is_declined_without_a_model(shop, question, reason):
    [finding] = shop.solve(question)
    assert reason in finding.problem and not finding.rows


@pytest.mark.parametrize("word", ["refurbished", "recent", "returned", "wholesale"])
def test_the_small_model_is_not_left_to_guess_a_word(shop, word):
    [finding] = shop.solve(f"How many {word} orders are there?", model_reads_unknown_words=False)
    assert f"matches '{word}'" in finding.problem


@pytest.mark.parametrize(
    ("question", "rows", "note"),
    [
        ("What is the revenue in Ireland?", [[10]], "'Ireland' is not in the data as such, and was read as 'EIRE'"),
        ("How many customers does Quill have?", [[2]], "read as 'Ada Quill'"),
        ("Who is our best customer?", [["Ines", "Marsh", 60]], "names no figure"),
        ("Revenue in the past 30 days", [[30]], "counted back from there"),
        ("Revenue by year", [["2024-01-01", 70], ["2025-01-01", 30]], "last year is not complete"),
    ],
)
def test_an_assumption_is_disclosed(shop, question, rows, note):
    [finding] = shop.solve(question)
    assert finding.rows == rows and note in " ".join(finding.notes)


def test_two_meanings_get_a_question_unless_they_agree(company):
    user = with_schema(
        company,
        "farm",
        "CREATE TABLE crops (farm TEXT, wheat INT8, barley INT8, seed_price INT8, home TEXT, depot TEXT);\n"
        "INSERT INTO crops VALUES ('Hill', 1, 9, 1, 'Ely', 'Rye'), ('Vale', 5, 2, 3, 'Rye', 'Ely'),"
        " ('Fen', 1, 1, 1, 'Diss', 'Diss')",
    )
    assert "crops.wheat, crops.barley" in user.solve("Which farm is the largest?")[0].problem
    problem = user.solve("Total wheat in Ely")[0].problem
    assert "2 meanings" in problem and "home is 'Ely'" in problem and "depot is 'Ely'" in problem
    assert user.rows("Total wheat with depot Ely") == [[5]]
    assert user.rows("Total wheat in Diss") == [[1]]


@pytest.mark.parametrize(
    "question",
    [
        "Which countries did not buy the most units?",
        "The top and bottom country by units",
        "How many categories grew over the past six months?",
        "Which customers are on a status?",
        "Top 10% of customers by revenue",
        "Revenue of customers not in France or with status cancelled",
        "What is the revenue 2 months after January 2024?",
        "Which customers bought every category?",
        "Revenue by country for the top 2 categories",
        "What is the last order of each customer?",
        "How many customers bought in both 2024 and 2025?",
    ],
)
def test_a_plan_never_drops_part_of_a_question(shop, model, question):
    model.reply = lambda request: "UNANSWERABLE"
    [finding] = shop.solve(question, model=model)
    assert "finds no answer" in finding.problem


@pytest.mark.parametrize(
    ("question", "sql", "objection"),
    [
        (HARD, "SELECT name FROM shop.products WHERE weight > 0", "leaves out 'Tart'"),
        (HARD, "SELECT name FROM shop.products WHERE name IN ('Tart', 'Bun') AND weight > 0", "not mention 'Bun'"),
        (HARD, "SELECT 'Scone'", "reads none of the tables"),
        (
            "What is the typical freight for Tea?",
            "SELECT avg(freight) FROM shop.orders o JOIN shop.order_lines l ON l.order_id = o.order_id"
            " JOIN shop.products p ON p.product_id = l.product_id"
            " JOIN shop.categories c ON c.category_id = p.category_id WHERE c.name = 'Tea'",
            "repeats the rows of orders",
        ),
        (
            "What is the typical freight for France?",
            "SELECT avg(freight) FROM shop.orders o JOIN shop.customers c ON c.customer_id = o.order_id"
            " WHERE country = 'France'",
            "is not one of the keys",
        ),
        (
            "Which order has the typical highest freight?",
            "SELECT * FROM shop.orders ORDER BY freight LIMIT 1",
            "'highest'",
        ),
        ("What is the typical freight in 2024?", "SELECT avg(freight) FROM shop.orders", "leaves out '2024'"),
        (
            "What is the typical freight in May 2024?",
            "SELECT avg(freight) FROM shop.orders WHERE extract(year FROM order_date) = 2024",
            "leaves out 'May 2024'",
        ),
        (
            "What is the typical freight in May 2024?",
            "SELECT avg(freight) FROM shop.orders WHERE order_date BETWEEN '2024-04-01' AND '2024-04-30'",
            "leaves out 'May 2024'",
        ),
    ],
)
def test_a_query_that_runs_but_misses_the_question_gives_no_rows(shop, model, question, sql, objection):
    model.reply = lambda request: sql
    [finding] = shop.solve(question, model=model)
    assert objection in finding.problem and not finding.rows
    assert objection in model.requests[1]["messages"][-1]["content"]


def test_the_models_query_is_repaired_and_is_not_called_verified(shop, model, is_cockroach):
    right = "SELECT name FROM shop.products WHERE weight = (SELECT weight FROM shop.products WHERE name = 'Tart')"
    queries = iter(["DELETE FROM shop.products", "SELECT kilos FROM shop.products", f"```sql\n{right};\n```"])
    model.reply = lambda request: next(queries)
    answer, _ = shop.ask(HARD)
    rules, schema = (message["content"] for message in model.requests[0]["messages"])
    assert ("CockroachDB" if is_cockroach else "PostgreSQL") in rules
    assert "products.name has the value 'Tart'" in schema and "products.category_id = categories.category_id" in schema
    assert ["Only SELECT" in str(model.requests[1]), "kilos" in str(model.requests[2])] == [True, True]
    assert (answer["queries"][0]["rows"], answer["verified"]) == ([["Tart"]], False)


def test_failed_repairs_end_with_the_query_and_its_error_and_no_figure(shop, model):
    model.reply = lambda request: f"SELECT nonsense_{len(model.requests)} FROM shop.orders"
    answer, _ = shop.ask("What is the typical freight?")
    assert (len(model.requests), answer["queries"], answer["figures"], answer["verified"]) == (3, [], [], False)
    assert "SELECT nonsense_3" in answer["report"] and "does not exist" in answer["report"]


def test_no_rows_are_reported_by_code(shop, model):
    answer, _ = shop.ask("Which customer placed order 999?")
    assert "No rows match" in answer["report"]
    assert (model.requests, answer["verified"]) == ([], False)
    assert answer["verdict"]["unanswered"] == ["Which customer placed order 999?"]
