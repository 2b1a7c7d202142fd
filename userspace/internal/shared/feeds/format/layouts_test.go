package format

import "strings"

const registry = `# a comment
2.3|ripencc|1767225599|6|19830705|20260101|+0100
ripencc|*|asn|*|1|summary
ripencc|*|ipv4|*|4|summary
ripencc|*|ipv6|*|1|summary
ripencc|NL|asn|64496|1|20100101|allocated|a
ripencc|NL|ipv4|198.18.0.0|768|20100101|allocated|a
ripencc|BE|ipv4|198.18.4.0|256|20100101|assigned|b
ripencc||ipv4|198.18.5.0|256||available|
ripencc|NL|ipv4|255.255.255.0|257|20100101|assigned|c
ripencc|NL|ipv6|2001:db8::|32|20100101|allocated|a`

const azureDocument = `{"changeNumber": 1, "cloud": "Public", "values": [
{"name": "Storage.North", "properties": {"addressPrefixes": ["198.18.0.0/24",
 "2001:db8::/32"], "region": "north", "systemService": "AzureStorage", "networkFeatures": ["API"]}},
{"name": "Storage.South", "properties": {"region": "south", "systemService": "AzureStorage", "addressPrefixes": ["198.18.1.0/24"]}},
{"name": "Sql", "properties": {"region": "", "systemService": "AzureSQL", "addressPrefixes": ["198.18.2.0/24"], "networkFeatures": null}}]}`

const githubDocument = `{"verifiable_password_authentication": false, "ssh_keys": ["ssh-ed25519 AAAA"],
"hooks": ["198.18.0.0/24"],
"web": ["198.18.1.0/24"], "domains": {"website": ["*.example.com"]}}`

var (
	onlyNL  = Options{Countries: []string{"nl"}}
	singles = strings.Repeat("198.18.9.1\n", sampleRows)
)

var acceptedLayouts = []acceptance{
	{"registry", registry, Options{}, "rir", "198.18.0.0/23@7 198.18.2.0/24@7 198.18.4.0/24@8 2001:db8::/32@11 !10"},
	{"registry by country", registry, Options{Countries: []string{"BE"}}, "rir", "198.18.4.0/24@8"},
	{"registry from a spreadsheet", `"arin";"US";"ipv4";"198.18.0.0";"256"` + "\n;;;;\narin;US;ipv4;198.18.1.0;2.56E+02", Options{}, "rir", "198.18.0.0/24@1 !3"},
	{"registry by column", "arin|US|ipv4|198.18.0.0|256|20100101|allocated", Options{Column: "4"}, "rir", "198.18.0.0/24@1"},
	{"masks and stars", "198.18.0.9/255.255.255.0\n198.18.1.0/0.0.0.127\n198.18.2.0 255.255.254.0\n198.18.4.0 /24\n198.18.5.*\n198.19.*.*\n198.18.6.0 198.18.6.255", Options{}, "plain",
		"198.18.0.0/24@1 198.18.1.0/25@2 198.18.2.0/23@3 198.18.4.0/24@4 198.18.5.0/24@5 198.19.0.0/16@6 198.18.6.0/24@7"},
	{"masks as ifconfig writes them", "198.18.0.0,0xffffff00,NL\n198.18.2.0,0xFFFFFE00,NL", Options{}, "csv", "198.18.0.0/24@1 198.18.2.0/23@2"},
	{"an ASN is no count", "ip,origin_asn\n198.18.0.0,256", Options{}, "csv", "198.18.0.0/32@2"},
	{"bad masks and stars", "198.18.0.0/255.0.255.0\n198.18.0.0/0.0.0.0\n198.*.0.*\n*.*.*.*\n198.18.0.1.*\n198.18.0.1", Options{}, "plain", "198.18.0.1/32@6 !1 !2 !3 !4 !5"},
	{"ends", "198.18.0.0,198.18.0.255,NL\n198.18.1.0,198.18.1.3,BE\n198.18.2.1,198.18.2.2,NL\n198.18.3.9,198.18.3.1,NL\n2001:db8::,2001:db8::ff,NL", onlyNL, "csv",
		"198.18.0.0/24@1 198.18.2.1/32@3 198.18.2.2/32@3 2001:db8::/120@5 !4"},
	{"ends, the last named", "198.18.0.0,198.18.0.255", Options{Column: "2"}, "csv", "198.18.0.0/24@1"},
	{"ends by title", "Start IP;End IP\n198.18.0.1;198.18.0.2\n198.18.0.9;", Options{Column: "start ip"}, "csv", "198.18.0.1/32@2 198.18.0.2/32@2 198.18.0.9/32@3"},
	{"ends by format", "198.18.0.1  198.18.0.2 x", Options{Format: "start-end"}, "start-end", "198.18.0.1/32@1 198.18.0.2/32@1"},
	{"ends among words", "198.18.0.0 198.18.0.255 NL", onlyNL, "csv", "198.18.0.0/24@1"},
	{"integers", "ip_from,ip_to,code,name\n\"0\",\"16777215\",\"-\",\"-\"\n\"3323068416\",\"3323068671\",\"NL\",\"Netherlands\"\n281474004812032,281474004812287,NL,x", onlyNL, "csv", "198.18.0.0/24@3 198.18.1.0/24@4"},
	{"country beside continent", "198.18.0.0,198.18.0.255,EU,NL\n198.18.1.0,198.18.1.255,AS,JP", onlyNL, "csv", "198.18.0.0/24@1"},
	{"count by title", "start count\n198.18.0.1 2", Options{}, "csv", "198.18.0.1/32@2 198.18.0.2/32@2"},
	{"count by format", "198.18.0.0\t384", Options{Format: "start-count"}, "start-count", "198.18.0.0/24@1 198.18.1.0/25@1"},
	{"length by format", "198.18.0.0,a,24\n2001:db8::,b,32", Options{Format: "start-length"}, "start-length", "198.18.0.0/24@1 2001:db8::/32@2"},
	{"mask in a column", "198.18.0.0|255.255.255.0", Options{Column: "1"}, "csv", "198.18.0.0/24@1"},
	{"scores by format", "198.18.0.0 24", Options{Format: "ipsum"}, "ipsum", "198.18.0.0/32@1"},
	{"a column as it stands", "198.18.0.0,256", Options{Format: "column"}, "column", "198.18.0.0/32@1"},
	{"hits are no count", "ip,count\n198.18.0.7,256\n198.18.0.0,3\n198.18.0.9,1", Options{}, "csv", "198.18.0.7/32@2 198.18.0.0/32@3 198.18.0.9/32@4"},
	{"notes are no count", "ip,note\n198.18.0.7,ssh\n198.18.0.9,web\n198.18.0.16,4 attempts", Options{}, "csv", "198.18.0.7/32@2 198.18.0.9/32@3 198.18.0.16/32@4"},
	{"scores after semicolons", "198.18.0.7 ; 3\n198.18.0.9 ; 5\n198.18.0.16 ; 8", Options{}, "plain", "198.18.0.7/32@1 198.18.0.9/32@2 198.18.0.16/32@3"},
	{"one party's ends", "client_start,client_end\n198.18.0.0,198.18.0.255", Options{Column: "client_start"}, "csv", "198.18.0.0/24@2"},
	{"late mask", "ip,cc,mask\n" + strings.ReplaceAll(singles, "\n", ",BE,\n") + "198.18.0.0,NL,255.255.0.0", onlyNL, "csv", "198.18.0.0/16@202"},
	{"ports are no count", "ip,port\n198.18.0.0,256", Options{}, "csv", "198.18.0.0/32@2"},
	{"flows are no ranges", "src,dst\n198.18.0.0,198.18.0.255", Options{Column: "src"}, "csv", "198.18.0.0/32@2"},
	{"an address in a comment", "198.18.0.0 ; seen by 198.18.0.255", Options{}, "plain", "198.18.0.0/32@1"},
	{"ipset spaced range", "add a 198.18.0.0 - 198.18.0.255\nadd a 198.18.1.1 -exist", Options{}, "ipset", "198.18.1.1/32@2 !1"},
	{"title alone", "# empty today\nfirst_seen,ip,port\n,,", onlyNL, "csv", ""},
	{"peerguardian", "# list\nA, Inc: #1; x:198.18.0.0-198.18.0.255\n3Com:198.018.001.000-198.018.001.001\nsix:2001:db8::-2001:db8::1\nnone:198.18.2.1", Options{}, "p2p",
		"198.18.0.0/24@2 198.18.1.0/31@3 2001:db8::/127@4 !5"},
	{"tor", "@type tordnsel 1.0\nExitNode " + strings.Repeat("A", 40) + "\nPublished 2026-01-01 00:00:00\nExitAddress 198.18.0.7 2026-01-01 01:10:00\nExitAddress 198.18.0.8 2026-01-01 01:10:00", Options{}, "tor",
		"198.18.0.7/32@4 198.18.0.8/32@5"},
	{"wrappers", "ALL: 198.18.0.7, 198.18.1. \\\n [2001:db8::]/32 : spawn echo 198.18.9.9\nsshd, ftpd: 198.18.2.0/255.255.255.0 .example.com\nsshd: 198.18.3.1 : allow\nsshd: 2001:db8::1", Options{}, "hosts-deny",
		"198.18.0.7/32@1 198.18.1.0/24@1 2001:db8::/32@1 198.18.2.0/24@3 !3 !4 !5"},
	{"wrappers exceptions", "ALL: 198.18.0. EXCEPT 198.18.0.128/25 EXCEPT 198.18.0.200\nALL: 198.18.1. EXCEPT .example.com", Options{}, "hosts-deny", "198.18.0.0/25@1 198.18.0.200/32@1 !2"},
	{"wrappers by format", "mine: 198.18.0.7", Options{Format: "hosts-deny"}, "hosts-deny", "198.18.0.7/32@1"},
	{"google", `{"prefixes":[{"ipv4Prefix":"198.18.0.0/24","scope":"a"},{"ipv6Prefix":"2001:db8::/32","scope":"b"}]}`, Options{Regions: []string{"b"}}, "google", "2001:db8::/32@1"},
	{"azure by tag", azureDocument, Options{Services: []string{"storage"}, Regions: []string{"north"}}, "azure", "198.18.0.0/24@2 2001:db8::/32@3"},
	{"azure by service", azureDocument, Options{Services: []string{"AzureSQL", "Storage.South"}}, "azure", "198.18.1.0/24@4 198.18.2.0/24@5"},
	{"github", githubDocument, Options{}, "github", "198.18.0.0/24@2 198.18.1.0/24@3"},
	{"github by service", githubDocument, Options{Services: []string{"web"}}, "github", "198.18.1.0/24@3"},
	{"tagged rows in regions", `{"regions":[{"cidrs":[{"cidr":"198.18.0.0/24","tags":["A","B"]},{"cidr":"198.18.1.0/24","tags":["A"]}],"region":"r"}]}`,
		Options{Services: []string{"B"}, Regions: []string{"r"}}, "json", "198.18.0.0/24@1"},
	{"wrapped arrays", `{"result":{"ipv4_cidrs":["198.18.0.0/24"],"etag":"a"},"success":true,"errors":[]}`, Options{}, "json", "198.18.0.0/24@1"},
	{"bare array", "[\n\"198.18.0.1\", \"198.18.0.2\"\n]", Options{}, "json", "198.18.0.1/32@2 198.18.0.2/32@2"},
	{"empty document", `{"prefixes":[]}`, Options{}, "json", ""},
}

var refusedLayouts = []refusal{
	{"registry cut short", registry[:strings.LastIndex(registry, "\n")], Options{}, "counts 6 records, and it has 5"},
	{"registry as csv", registry, Options{Format: "csv", Column: "4"}, "set the format to rir"},
	{"unknown country", registry, Options{Countries: []string{"NL", "UK"}}, `no row has the country "UK"`},
	{"country of a plain list", "198.18.0.1", onlyNL, "has none"},
	{"country of a table without", "198.18.0.1,note", onlyNL, "no one column gives each row's country"},
	{"unknown format", "", Options{Format: "yaml"}, `no format "yaml"`},
	{"another publisher", githubDocument, Options{Format: "azure"}, "not in the azure format"},
	{"perhaps ends", "198.18.0.5,198.18.0.9", Options{Column: "1"}, "may be the ends of ranges"},
	{"perhaps counts", "198.18.0.0 100\n198.18.1.0 256", Options{}, "may be the sizes"},
	{"perhaps counts from a spreadsheet", "198.18.0.0,256.0\n198.19.0.0,\"65,536\"", Options{}, "may be the sizes"},
	{"perhaps counts of an ASN", "ip,hosts_in_asn\n198.18.0.0,256", Options{}, "may be the sizes"},
	{"perhaps lengths", "198.18.0.1,32\n198.18.0.2,32\n198.18.1.0,24", Options{}, "may be the sizes"},
	{"late count", singles + "198.18.0.0;256", Options{}, "line 201 seems to hold a range"},
	{"late end", strings.ReplaceAll(singles, "\n", ",\n") + "198.18.0.0,198.18.0.255", Options{Column: "1"}, "line 201 seems to hold a range"},
	{"late end of no whole network", strings.ReplaceAll(singles, "\n", ",,x\n") + "198.18.0.10,198.18.0.20,x", Options{}, "line 201 seems to hold a range"},
	{"hosts with their masks", "name,ip,netmask\na,198.18.0.5,255.255.255.0", Options{Column: "ip"}, "may hold single hosts"},
	{"hosts with their networks' sizes", "ip,asn,total_ips\n198.18.0.5,64496,65536", Options{}, "may hold single hosts"},
	{"json row with a length", `[["198.18.0.0",24]]`, Options{}, "an address and a size"},
	{"json mask in an array", `{"net":["198.18.0.0","255.255.255.0"]}`, Options{}, "an address and a size"},
	{"json row with ends", `[["198.18.0.0","198.18.0.255","NL"]]`, Options{}, "pairs of addresses"},
	{"json range of two ends", `[{"range":["198.18.0.10","198.18.0.90"]}]`, Options{}, "pairs of addresses"},
	{"message with a colon", "blocked: 198.18.0.1", Options{}, "no row holds"},
	{"message with commas", "Sorry, try again later", Options{}, "no row holds"},
	{"wrappers all", "ALL: ALL EXCEPT 198.18.0.1", Options{}, "every address"},
	{"tor cut short", "ExitAddress 198.18.0.7 2026-01-01 01:10:00\nExitAddress 198.18.0.1", Options{}, "cut short"},
	{"json errors", `{"errors":[{"network":"198.18.0.0/24"}]}`, Options{}, "perhaps an error"},
	{"json length apart", `[{"prefix":"198.18.0.0","length":24}]`, Options{}, "has no length"},
	{"json ends apart", `[{"start":"198.18.0.0","end":"198.18.0.255"}]`, Options{}, "has no length"},
	{"json pairs", `{"ranges":[["198.18.0.1","198.18.0.9"]]}`, Options{}, "pairs of addresses"},
}
