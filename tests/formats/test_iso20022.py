import pytest

from ftran.errors import Code
from tests.formats.samples import child_rows, named_rows, read, refusal, shipped

CAMT, PAIN = shipped("CAMT_053"), shipped("PAIN_001")


def money(amount):
    direction = "DBIT" if "-" in amount else "CRDT"
    return f'<Amt Ccy="EUR">{amount.lstrip("-")}</Amt><CdtDbtInd>{direction}</CdtDbtInd>'


def balance(code, amount):
    kind = f"<Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp>"
    return f"<Bal>{kind}{money(amount)}<Dt><Dt>2027-01-03</Dt></Dt></Bal>"


def camt(version):
    """The first statement has a batch, a reversal and a pending entry. The second has no entries."""
    is_new = version > 6
    booked, pending = (
        f"<Sts><Cd>{code}</Cd></Sts>" if is_new else f"<Sts>{code}</Sts>" for code in ("BOOK", "PDNG")
    )
    net = "<TtlNetNtryAmt>75</TtlNetNtryAmt><CdtDbtInd>CRDT</CdtDbtInd>"
    net = "<TtlNetNtry><Amt>75</Amt><CdtDbtInd>CRDT</CdtDbtInd></TtlNetNtry>" if is_new else net
    name = "<Pty><Nm>Ames</Nm></Pty>" if is_new else "<Nm>Ames</Nm>"
    return f"""<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.{version:02}"><BkToCstmrStmt>
<GrpHdr><MsgId>M1</MsgId></GrpHdr>
<Stmt><Id>S1</Id><Acct><Id><IBAN>NL01</IBAN></Id></Acct>
{balance("PRCD", "-10.00")}{balance("OPBD", "-10.00")}{balance("CLBD", "70.00")}{balance("CLAV", "65.00")}
<TxsSummry><TtlNtries><NbOfNtries>3</NbOfNtries><Sum>125</Sum>{net}</TtlNtries>
<TtlDbtNtries><NbOfNtries>2</NbOfNtries><Sum>25</Sum></TtlDbtNtries></TxsSummry>
<Ntry>{money("100.00")}{booked}<BookgDt><DtTm>2027-01-03T23:30:00-05:00</DtTm></BookgDt>
<BkTxCd><Domn><Cd>PMNT</Cd><Fmly><Cd>RCDT</Cd><SubFmlyCd>ESCT</SubFmlyCd></Fmly></Domn></BkTxCd><NtryDtls>
<TxDtls><Refs><EndToEndId>E1</EndToEndId></Refs>{money("102.00") * is_new}
<AmtDtls><TxAmt><Amt Ccy="EUR">102.00</Amt></TxAmt></AmtDtls><RltdPties><Dbtr>{name}</Dbtr></RltdPties>
<RmtInf><Ustrd>one</Ustrd><Ustrd>two</Ustrd></RmtInf></TxDtls></NtryDtls><NtryDtls>
<TxDtls>{money("-2.00")}<RmtInf><Strd><CdtrRefInf><Ref>RF18</Ref></CdtrRefInf></Strd></RmtInf></TxDtls>
</NtryDtls></Ntry>
<Ntry>{money("-20.00")}<RvslInd>true</RvslInd>{booked}<BookgDt><Dt>2027-01-03+01:00</Dt></BookgDt>
<BkTxCd><Prtry><Cd>544</Cd></Prtry></BkTxCd><AddtlNtryInf>Back</AddtlNtryInf></Ntry>
<Ntry>{money("-5.00")}{pending}</Ntry>
<AddtlStmtInf>Thanks</AddtlStmtInf></Stmt>
<Stmt><Id>S2</Id><Acct><Id><Othr><Id>77</Id></Othr></Id></Acct>
{balance("OPBD", "5")}{balance("CLBD", "5")}</Stmt>
</BkToCstmrStmt></Document>"""


@pytest.mark.parametrize("version", [2, 8])
def test_a_statement_gives_signed_lines_and_any_of_them_make_a_valid_file(version):
    shown = ("account", "booking_date", "amount", "status", "reversal", "code", "text")
    rows = [
        ("NL01", "2027-01-03", "100.00", "BOOK", "false", "PMNT-RCDT-ESCT", "one\ntwo"),
        ("NL01", "2027-01-03", "-20.00", "BOOK", "true", "544", "Back"),
        ("NL01", None, "-5.00", "PDNG", "false", None, None),
    ]
    result = read(camt(version), CAMT)
    assert named_rows(result, *shown) == rows
    assert child_rows(result, "details", "end_to_end_id", "amount", "debtor_name", "creditor_reference") == [
        ("E1", "102.00", "Ames", None),
        (None, "-2.00", None, "RF18"),
    ]
    subset = result.subset([2, 3])
    assert balance("CLBD", "-30.00") in subset.decode()
    assert named_rows(read(subset, CAMT), *shown) == rows[1:]


@pytest.mark.parametrize(
    ("old", "new", "code", "words"),
    [
        (money("70.00"), money("-70.00"), Code.TOTAL_MISMATCH, "statement 1 of the file"),
        ("PDNG", "BOOK", Code.TOTAL_MISMATCH, "total balance"),
        (balance("CLBD", "5"), balance("CLBD", "6"), Code.TOTAL_MISMATCH, "statement 2 of the file"),
        ("<Sum>25<", "<Sum>26<", Code.TOTAL_MISMATCH, "total debits"),
        (">75<", ">74<", Code.TOTAL_MISMATCH, "total net"),
        ("<NbOfNtries>3", "<NbOfNtries>4", Code.COUNT_MISMATCH, "count of entries"),
    ],
    ids=range(6),
)
def test_an_altered_statement_is_refused(old, new, code, words):
    error = refusal(camt(2).replace(old, new), CAMT)
    assert (error.code, words in error.message) == (code, True), error.message


@pytest.mark.parametrize("codes", ["PRCD ITBD", "ITBD ITBD", "ITBD CLBD"])
def test_a_page_is_checked_by_its_interim_balances(codes):
    first, last = codes.split()
    page = (
        "<Document><BkToCstmrStmt><Stmt><Id>S</Id><Acct><Id><IBAN>NL01</IBAN></Id></Acct>"
        f"{balance(first, '1')}{balance(last, '-4')}"
        "<TxsSummry><TtlNtries><TtlNetNtryAmt>5</TtlNetNtryAmt></TtlNtries></TxsSummry>"
        f"<Ntry>{money('-2')}</Ntry><Ntry>{money('-3')}</Ntry></Stmt>"
        "<SplmtryData><Sum>1</Sum></SplmtryData></BkToCstmrStmt></Document>"
    )
    assert balance(first, "1") + balance(last, "-2") in read(page, CAMT).subset([2]).decode()
    assert "total balance" in refusal(page.replace(">3<", ">4<"), CAMT).message


def pain(*dates):
    transfer = (
        '<CdtTrfTxInf><PmtId><EndToEndId>E</EndToEndId></PmtId><Amt><EqvtAmt><Amt Ccy="EUR">3.00</Amt>'
        "<CcyOfTrf>USD</CcyOfTrf></EqvtAmt></Amt><RmtInf><Strd><CdtrRefInf><Ref>RF18</Ref></CdtrRefInf></Strd>"
        "<Strd><RfrdDocInf><Nb>INV 2</Nb></RfrdDocInf>"
        '<RfrdDocAmt><RmtdAmt Ccy="EUR">1.00</RmtdAmt></RfrdDocAmt>'
        "</Strd></RmtInf></CdtTrfTxInf>"
    )
    parts = (
        f"<PmtInf><PmtInfId>P</PmtInfId><CtrlSum>3</CtrlSum><ReqdExctnDt>{date}</ReqdExctnDt>"
        f"<DbtrAcct><Id><IBAN>NL01</IBAN></Id></DbtrAcct>{transfer}</PmtInf>"
        for date in dates
    )
    head = f"<GrpHdr><MsgId>20270104</MsgId><NbOfTxs>{len(dates)}</NbOfTxs></GrpHdr>"
    return f"<Document><CstmrCdtTrfInitn>{head}{''.join(parts)}</CstmrCdtTrfInitn></Document>"


def test_transfers_keep_their_references_and_take_each_form_of_amount_and_date():
    content = pain("2027-01-05+01:00", "<Dt>2027-01-05Z</Dt>", "<DtTm>2027-01-05T23:00:00-05:00</DtTm>")
    result = read(content, PAIN)
    shown = named_rows(
        result, "execution_date", "amount", "currency", "transfer_currency", "creditor_reference"
    )
    assert shown == [("2027-01-05", "3.00", "EUR", "USD", "RF18")] * 3
    documents = child_rows(result, "documents", "reference", "document_number", "remitted_amount")
    assert documents == [("RF18", None, None), (None, "INV 2", "1.00")] * 3
    assert refusal(content.replace("<CtrlSum>3", "<CtrlSum>4"), PAIN).code == Code.TOTAL_MISMATCH


def test_a_message_of_another_kind_is_no_empty_file():
    assert refusal(pain("2027-01-05"), CAMT).code == refusal(camt(2), PAIN).code == Code.NO_HEADER


def test_a_message_id_is_taken_once_and_is_no_sequence_number(site):
    site.request_type(PAIN.source.toml)
    for name, content, error in [
        ("a.xml", pain("2027-01-05"), None),
        ("b.xml", pain("2027-01-06"), "DUPLICATE_FILE"),
        ("c.xml", pain("2027-01-06").replace("20270104", "20270109"), None),
    ]:
        site.drop(name, content)
        assert site.run().file["error_code"] == error
