"""Business English: which words ask for the same thing."""

from swarm.analyst.language.words import pairs, stem, word_list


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
    "median": "median",
}
NEGATION = _words(
    "not no never none nothing neither nor except excluding exclude without outside besides non didn't don't doesn't"
    " isn't aren't wasn't weren't haven't hasn't hadn't cannot can't"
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
    "revenue": "revenue sales turnover income takings billings bookings mrr arr amount money spend value worth",
    "quantity": "quantity units volume pieces copies",
    "price": "price",
    "cost": "cost expense expenditure",
    "profit": "profit margin earnings",
    "pay": "salary wage",
    "churn": "churn attrition",
    "discount": "discount",
    "tax": "tax vat",
    "length": "length duration milliseconds seconds minutes",
    "size": "size bytes",
}
_KINDS = {
    "region": "region regional area territory zone district geography geo market division",
    "country": "country nation",
    "city": "city town",
    "customer": "customer client buyer shopper user",
    "product": "product item sku article goods description",
    "category": "category type kind class segment",
    "order": "order invoice transaction purchase",
    "store": "store shop branch outlet",
    "employee": "employee staff rep representative salesperson seller agent",
    "supplier": "supplier vendor",
    "business": "business firm",
    "teacher": "teacher instructor professor lecturer",
    "publication": "publication paper",
    "song": "song track",
    "artist": "artist band musician",
    "film": "film movie",
    "car": "car vehicle",
    "food": "food cuisine",
    "joining": "join sign register registration",
    "text": "text message",
    "phone": "phone telephone",
    "website": "website homepage url",
    "neighbourhood": "neighbourhood neighborhood",
    "colour": "colour color",
    "organisation": "organisation organization",
}
_CONCEPTS = {stem(word): concept for concept, words in (MEASURES | _KINDS).items() for word in words.split()}
# Verbs that only say that two things belong together. "Cancelled" and "returned" say more, and are not here.
LINKING_VERBS = frozenset(map(stem, word_list("verbs.txt")))
TRADING_VERBS = _words("sold sell sells selling bought buy buys buying purchased ordered traded")
# Adding up either of these means nothing.
QUOTIENTS = _words("percent percentage pct per rate ratio ctr cpc cpm cpa cvr roas roi aov average")
NOT_ADDITIVE = frozenset(map(stem, _words("price rate ratio score age temperature gpa open close high low latitude")))
DURATIONS = _words("ms milliseconds secs seconds mins minutes hrs hours days time duration latency")
WAITS = _words("response resolution wait waiting latency delay turnaround lead")
RECURRING = _words("mrr arr")
# Parts of a column's name that say how it is stored rather than what it holds.
IDENTIFIER = _words("id no nr number code key")
TALLY = _words("num count total sum")
PLAIN = IDENTIFIER | TALLY | _words("name label usd eur gbp chf jpy k m in of at on sold is has")
OPPOSITES = {"closed": "open", "disabled": "enabled", "hidden": "visible", "private": "public"}
BOOKKEEPING = _words("created updated modified inserted loaded deleted")
# What becomes of a row later, if at all. Beside only such dates, the row's own is that of its creation.
OUTCOMES = frozenset(
    map(
        stem,
        _words("solved resolved closed completed finished ended cancelled paid due shipped delivered last expires"),
    )
)
_VERB_OF = pairs("payment:pay shipment:ship delivery:deliver deliverie:deliver won:close lost:close")
CREATING_VERBS = _words("opened raised filed submitted logged")
ANSWERS = {"yes": True, "y": True, "true": True, "no": False, "n": False, "false": False}
VOID = _words("cancelled canceled void voided refunded returned rejected declined failed churned terminated lost") | {
    "closed lost"
}
# An amount of one of these is no revenue.
SIDE_AMOUNTS = _words("discount tax vat cost refund refunded shipping freight fee tip commission")
OF_A_SALE = _words("line order po invoice item grand net gross sub")
ABBREVIATIONS = pairs(
    "acct:account addr:address amt:amount avg:average cat:category ccy:currency cnt:count crtd:created"
    " cust:customer dept:department desc:description dt:date emp:employee mgr:manager ord:order org:organization"
    " prod:product qty:quantity ts:timestamp tx:transaction txn:transaction yr:year"
)


def concept(word: str) -> str | None:
    """ "Takings" and "bookings" are revenue, but "take" and "booked" are not."""
    found = _CONCEPTS.get(stem(word))
    return None if found in MEASURES and stem(word) in LINKING_VERBS and not word.lower().endswith("ings") else found


def sense(word: str) -> str:
    """The same for a word's forms and its synonyms."""
    return concept(word) or stem(word)


def event(word: str) -> str:
    """The same for a verb and its noun: "paid" and "payment"."""
    return stem(_VERB_OF.get(word.lower().removesuffix("s"), word))
