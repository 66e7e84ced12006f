"""The shipped delimited request types, on small files in their layouts."""

from pathlib import Path

SHIPPED = Path(__file__).parents[2] / "config/request_types"


def records(site, code, name, content):
    site.request_type((SHIPPED / f"{code}.toml").read_text())
    site.drop(name, content)
    done = site.run()
    assert done.exit == 0, done.output
    return site.records()


def test_countries_keeps_na_and_fails_an_unknown_continent(site):
    namibia, canada, wrong = records(
        site,
        "COUNTRIES",
        "countries.csv",
        '"id","code","name","continent","wikipedia_link","keywords"\n'
        '1,"NA","Namibia","AF",,\n2,"CA","Canada","NA",,"Kanada,カナダ"\n3,"QQ","Nowhere","XX",,\n',
    )
    assert (namibia["status"], namibia["fields"]["code"]) == ("PENDING", "NA")
    assert (canada["fields"]["continent"], canada["fields"]["keywords"]) == ("NA", "Kanada,カナダ")
    assert (wrong["status"], wrong["error_field"]) == ("ERROR", "continent")


def test_nasdaq_listed_keeps_symbols_and_quotes_and_passes_over_its_last_line(site):
    first, second = records(
        site,
        "NASDAQ_LISTED",
        "nasdaqlisted.txt",
        "Symbol|Security Name|Market Category|Test Issue|Financial Status|Round Lot Size|ETF|NextShares\r\n"
        'NA|"A" Shares, Inc.|G|N|D|100|N|N\r\nTRUE|Index Fund|Q|Y|N|40|Y|N\r\n'
        "File Creation Time: 0412202618:01|||||||\r\n",
    )
    assert (first["status"], second["status"]) == ("PENDING", "PENDING")
    assert (first["fields"]["symbol"], first["fields"]["security_name"]) == ("NA", '"A" Shares, Inc.')
    assert [second["fields"][name] for name in ("symbol", "round_lot_size", "etf")] == ["TRUE", "40", "true"]
