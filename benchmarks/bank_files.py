"""The payments workload as each bank format's file, with true balances and control totals."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import polars as pl

from benchmarks import payments

_BATCH = 1_000
"""Entries in each statement or batch."""
_FRAME_ROWS = 100 * _BATCH
_BANK = 12104288
_MAX_CENTS = 100_000  # NACHA has twelve digits for a total.
_CENTS, _IS_DEBIT = pl.col("cents"), pl.col("is_debit")

Batches = Iterable[tuple[str, int, int, int]]
"""For each, the text of its entries, their number, and their credits and debits in cents."""


def _batches(rows: int, seed: int, entry: pl.Expr) -> Iterator[tuple[str, int, int, int]]:
    for start in range(1, rows + 1, _FRAME_ROWS):
        frame = payments.records(range(start, min(start + _FRAME_ROWS, rows + 1)), seed).with_columns(
            # A file with an amount that cannot be read would be refused.
            cents=pl.col("amount").str.replace_all("[.x]", "").cast(pl.Int64) % _MAX_CENTS,
            is_debit=pl.col("method") == "CARD",
            payer=pl.col("payer").str.replace_many(["Å", "&"], ["A", "and"]),
            day=pl.col("value_date").str.replace_all("-", "").str.tail(6),
            row=pl.int_range(pl.len()) + start,
        )
        sums = (
            _CENTS.filter(~_IS_DEBIT).sum().alias("credits"),
            _CENTS.filter(_IS_DEBIT).sum().alias("debits"),
        )
        by_batch = frame.with_columns(entry=entry).group_by(
            batch=(pl.col("row") - 1) // _BATCH, maintain_order=True
        )
        yield from by_batch.agg(pl.col("entry").str.join(), pl.len(), *sums).drop("batch").iter_rows()


def _either(debit: str, credit: str) -> pl.Expr:
    return pl.when(_IS_DEBIT).then(pl.lit(debit)).otherwise(pl.lit(credit))


def _amount(mark: str) -> pl.Expr:
    return pl.format("{}" + mark + "{}", _CENTS // 100, (_CENTS % 100).cast(pl.String).str.zfill(2))


def _money(cents: int, mark: str = ".") -> str:
    return f"{abs(cents) // 100}{mark}{abs(cents) % 100:02}"


def _bai2(batches: Batches) -> Iterator[str]:
    yield "01,BANK,ACME,270104,0630,1,,,2/\n02,ACME,BANK,1,270103,,USD,2/\n"
    total = accounts = records = 0
    for accounts, (entries, count, credits, debits) in enumerate(batches, 1):
        control = 2 * credits
        yield f"03,{accounts:010},,010,0,,,015,{credits - debits},,/\n"
        yield f"{entries}49,{control},{2 * count + 2}/\n"
        total, records = total + control, records + 2 * count + 2
    yield f"98,{total},{accounts},{records + 2}/\n99,{total},1,{records + 4}/\n"


def _mt940(batches: Batches) -> Iterator[str]:
    for number, (entries, _, credits, debits) in enumerate(batches, 1):
        closing = f"{'C' if credits >= debits else 'D'}270103EUR{_money(credits - debits, ',')}"
        yield f":20:S{number}\n:25:{number:010}\n:28C:1/1\n:60F:C270102EUR0,\n{entries}:62F:{closing}\n-\n"


def _camt(batches: Batches) -> Iterator[str]:
    def balance(code: str, cents: int) -> str:
        return (
            f'<Bal><Tp><CdOrPrtry><Cd>{code}</Cd></CdOrPrtry></Tp><Amt Ccy="EUR">{_money(cents)}</Amt>'
            f"<CdtDbtInd>{'DBIT' if cents < 0 else 'CRDT'}</CdtDbtInd><Dt><Dt>2027-01-03</Dt></Dt></Bal>"
        )

    yield '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.02"><BkToCstmrStmt>\n'
    yield "<GrpHdr><MsgId>M1</MsgId></GrpHdr>\n"
    for number, (entries, _, credits, debits) in enumerate(batches, 1):
        yield f"<Stmt><Id>S{number}</Id><Acct><Id><IBAN>NL00BANK{number:010}</IBAN></Id></Acct>"
        yield f"{balance('OPBD', 0)}{balance('CLBD', credits - debits)}\n{entries}</Stmt>\n"
    yield "</BkToCstmrStmt></Document>\n"


def _pain(batches: Batches, rows: int) -> Iterator[str]:
    yield '<Document xmlns="urn:iso:std:iso:20022:tech:xsd:pain.001.001.03"><CstmrCdtTrfInitn>\n'
    yield f"<GrpHdr><MsgId>M1</MsgId><NbOfTxs>{rows}</NbOfTxs></GrpHdr>\n"
    for number, (entries, count, credits, debits) in enumerate(batches, 1):
        yield (
            f"<PmtInf><PmtInfId>B{number}</PmtInfId><NbOfTxs>{count}</NbOfTxs>"
            f"<CtrlSum>{_money(credits + debits)}</CtrlSum><ReqdExctnDt>2027-01-04</ReqdExctnDt>"
            f"<Dbtr><Nm>Acme</Nm></Dbtr><DbtrAcct><Id><IBAN>NL00BANK0000000001</IBAN></Id></DbtrAcct>\n"
            f"{entries}</PmtInf>\n"
        )
    yield "</CstmrCdtTrfInitn></Document>\n"


def _nacha(batches: Batches) -> Iterator[str]:
    yield f"101 {_BANK}2 1234567892701040630A094101".ljust(94) + "\n"
    number = count = all_credits = all_debits = 0
    for number, (entries, size, credits, debits) in enumerate(batches, 1):
        yield f"5200{'ACME':36}1234567890PPD{'PAYMENTS':16}270105   1{_BANK}{number:07}\n{entries}"
        yield f"8200{size:06}{_BANK * size % 10**10:010}{debits:012}{credits:012}".ljust(94) + "\n"
        count, all_credits, all_debits = count + size, all_credits + credits, all_debits + debits
    blocks = (count + 2 * number + 11) // 10
    figures = f"{number:06}{blocks:06}{count:08}{_BANK * count % 10**10:010}{all_debits:012}{all_credits:012}"
    yield f"9{figures}".ljust(94) + "\n"


def _entries() -> dict[str, pl.Expr]:
    return {
        "BAI2": pl.format(
            "16,{},{},V,{},,{},{},{}/\n88,{} {}/\n",
            *(_either("475", "165"), _CENTS, "day", "payment_id", "reference", "payer", "method", "account"),
        ),
        "MT940": pl.format(
            ":61:{}{}{}{}NTRF{}//{}\n:86:{}\n{} {}\n",
            *(
                "day",
                pl.col("day").str.tail(4),
                _either("D", "C"),
                _amount(","),
                pl.col("reference").str.tail(16),
            ),
            *("payment_id", "payer", "method", "account"),
        ),
        "CAMT_053": pl.format(
            '<Ntry><Amt Ccy="EUR">{}</Amt><CdtDbtInd>{}</CdtDbtInd><Sts>BOOK</Sts>'
            "<BookgDt><Dt>{}</Dt></BookgDt>"
            "<ValDt><Dt>{}</Dt></ValDt><AcctSvcrRef>{}</AcctSvcrRef><BkTxCd><Prtry><Cd>{}</Cd></Prtry></BkTxCd>"
            "<NtryDtls><TxDtls><Refs><EndToEndId>{}</EndToEndId></Refs><RmtInf><Ustrd>{} {}</Ustrd></RmtInf>"
            "</TxDtls></NtryDtls></Ntry>\n",
            *(_amount("."), _either("DBIT", "CRDT"), "value_date", "value_date", "payment_id", "method"),
            *("reference", "payer", "account"),
        ),
        "PAIN_001": pl.format(
            "<CdtTrfTxInf><PmtId><EndToEndId>{}</EndToEndId></PmtId>"
            '<Amt><InstdAmt Ccy="EUR">{}</InstdAmt></Amt>'
            "<Cdtr><Nm>{}</Nm></Cdtr><CdtrAcct><Id><IBAN>NL00BANK{}</IBAN></Id></CdtrAcct>"
            "<RmtInf><Ustrd>{}</Ustrd></RmtInf></CdtTrfTxInf>\n",
            *("payment_id", _amount("."), "payer", "account", "reference"),
        ),
        "NACHA": pl.format(
            f"6{{}}{_BANK}2{{}}{{}}{{}}{{}}  0{{}}\n",
            _either("27", "22"),
            pl.col("account").str.pad_end(17),
            _CENTS.cast(pl.String).str.zfill(10),
            pl.col("payment_id").str.pad_end(15),
            pl.col("payer").str.pad_end(22),
            pl.col("row").cast(pl.String).str.zfill(15),
        ),
    }


def write(code: str, rows: int, seed: int, path: Path) -> int:
    """Returns the sum of its entries' amounts in cents, as the shipped type has them."""
    around: dict[str, Callable[[Batches], Iterator[str]]] = {
        "BAI2": _bai2,
        "MT940": _mt940,
        "CAMT_053": _camt,
        "PAIN_001": lambda batches: _pain(batches, rows),
        "NACHA": _nacha,
    }
    total = 0

    def summed() -> Iterator[tuple[str, int, int, int]]:
        nonlocal total
        for batch in _batches(rows, seed, _entries()[code]):
            total += batch[2] + (batch[3] if code in ("PAIN_001", "NACHA") else -batch[3])
            yield batch

    with path.open("w") as file:
        file.writelines(around[code](summed()))
    return total
