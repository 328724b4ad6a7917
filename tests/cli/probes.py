"""What the probes on tests/programs/probed.c must give, on any machine."""

import re

# Each -e, and the fields of its hits.
EXPECTED = {
    "uprobe:./probed:serve,req->len,user,delta,req->header.kind,req->header.tag,req->next->path,id=+0(arg1):s64": [
        'len=10 user="ann" delta=-5 kind=4 tag="get" path="/b" id=1',
        r'len=20 user="\x1b[2Jbob" delta=50 kind=-3 tag="put" path="/a b" id=2',
        'len=10 user="eve" delta=0 kind=4 tag="get" path="/b" id=1',
    ],
    "uprobe:serve%return": ["retval=-15", "retval=30", "retval=-10"],
    "uprobe:many,a,b,c,d,e,f,g,h,i,last=arg9": ["a=1 b=2 c=3 d=4 e=5 f=6 g=7 h=-8 i=9 last=0x9"],
    "uprobe:spread,second,first": ["second=12 first=11"],
    "uprobe:cut,whole.text,whole.length,keep": ['text="loaf" length=4 keep=3'],
    "uretprobe:probed:forward": ["retval=-10"],
    "usdt:shop:order,id=arg1,item=arg2:string": ['id=-1 item="tea"', 'id=2 item="jam"'],
    "sdt_shop:stock": ["arg1=-7"],
}
EXPECTED_BY_NAME = {event.split(",")[0]: hits for event, hits in EXPECTED.items()}


def fields(script):
    """From `script -F event,trace`: the fields of each hit, by event."""
    found = {}
    for event, text in re.findall(r"^ *(\S+): \([0-9a-f <-]+\) ?(.*)$", script, re.M):
        found.setdefault(event, []).append(text)
    return found
