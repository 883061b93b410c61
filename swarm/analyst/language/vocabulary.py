"""Business English: which words ask for the same thing."""

from swarm.analyst.language.words import name_parts, stem


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


HIGHEST = _words(
    "top highest most largest biggest greatest fastest quickest leading lead led leads leader leaders steepest sharpest"
)
LOWEST = _words("bottom lowest least smallest fewest slowest")
# These keep their sense beside a fall: the worst decline is the lowest growth.
BEST = _words("best strongest")
WORST = _words("worst weakest poorest")
RISE = _words(
    "grew grow grown growing grows growth grower growers increase increased increases increasing rise rose risen rising"
    " gain gained gains expand expanded expanding expansion improve improved improvement climbed jumped momentum"
)
CHANGE = _words("change changed changes")
FALL = _words(
    "decline declined declines declining decrease decreased decreases decreasing fall fell fallen falling drop dropped"
    " drops shrank shrink shrunk shrinking contracted contraction lost"
)
AGGREGATES = {
    **dict.fromkeys(_words("total totals sum"), "sum"),
    **dict.fromkeys(_words("average avg mean"), "avg"),
    **dict.fromkeys(_words("maximum max"), "max"),
    **dict.fromkeys(_words("minimum min"), "min"),
}
COUNTING = _words("count number distinct different unique")
NEGATION = _words(
    "not no never except excluding exclude without outside besides apart other non didn't don't isn't aren't"
)
# A plan has no place for what these ask.
BEYOND_A_PLAN = _words(
    "above below exceed exceeded exceeding exceeds under more less fewer greater higher lower between median share"
    " proportion ratio fraction cumulative running moving difference deviation correlation percentile first second"
    " third earliest newest oldest longest shortest cheapest before after since until starting containing contains"
    " absolute through onward onwards now"
)
PERCENT = _words("percent percentage pct")
GRAINS = {
    **dict.fromkeys(_words("day days daily"), "day"),
    **dict.fromkeys(_words("week weeks weekly"), "week"),
    **dict.fromkeys(_words("month months monthly"), "month"),
    **dict.fromkeys(_words("quarter quarters quarterly"), "quarter"),
    **dict.fromkeys(_words("year years yearly annual annually"), "year"),
}
MARKET = _words("market markets industry sector economy macro")
OUTSIDE = MARKET | _words("competitor competitors competition benchmark benchmarks notes news research external")
CAUSE = _words(
    "why because explain explains explained explanation due driven drove driving cause caused causes reason thanks"
    " attributable attribute attributed credit effort efforts execution own ourselves tailwind tailwinds riding reflect"
    " reflects behind outpace outpaced outpacing outperform outperformed outperforming beat beating"
)
CLUSTER = _words("cluster node nodes replica replicas replication healthy overloaded queries")

MEASURES = {
    "revenue": "revenue sales turnover income takings billings bookings mrr arr amount money spend spent value",
    "quantity": "quantity qty units volume pieces",
    "price": "price",
    "cost": "cost expense expenditure spending",
    "profit": "profit margin earnings",
    "pay": "salary wage",
    "churn": "churn attrition",
    "discount": "discount",
    "tax": "tax vat",
}
_KINDS = {
    "region": "region regional area territory zone district geography geo market location division",
    "country": "country nation",
    "city": "city town",
    "customer": "customer client buyer account shopper",
    "product": "product item sku article goods description",
    "category": "category type kind class segment",
    "order": "order invoice transaction",
    "store": "store shop branch outlet",
    "employee": "employee staff rep representative salesperson salespeople seller",
    "supplier": "supplier vendor",
}
_CONCEPTS = {stem(word): concept for concept, words in (MEASURES | _KINDS).items() for word in words.split()}
# Adding these up means nothing.
NOT_ADDITIVE = frozenset(map(stem, _words("price rate ratio score rating age percent percentage pct temperature")))
# Parts of a column's name that say how it is stored rather than what it holds.
IDENTIFIER = _words("id no nr num number code key")
PLAIN_SUFFIX = IDENTIFIER | _words("name label total sum count usd eur gbp chf jpy k m in of sold")


def concept_of_column(name: str) -> str | None:
    return concept(main_parts(name)[-1]) if name_parts(name) else None


def main_parts(name: str) -> list[str]:
    return [part for part in name_parts(name) if part not in PLAIN_SUFFIX] or name_parts(name)


def concept(word: str) -> str | None:
    return _CONCEPTS.get(stem(word))
