package acme

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

// The folder has certmagic's layout, in which ISSUER comes from the directory's URL, and two files more:
//
//	accounts/ISSUER/EMAIL/account.key
//	accounts/ISSUER/ledger.json                     a ledger
//	certificates/ISSUER/HOST/HOST.{crt,key,json}
//	certificates/ISSUER/HOST/schedule               a schedule
const (
	accountsFolder     = "accounts"
	certificatesFolder = "certificates"
	accountKeyName     = "account.key"
)

var (
	spellings   = strings.NewReplacer(" ", "_", "+", "_plus_", "*", "wildcard_", ":", "-", "..", "")
	unspellable = regexp.MustCompile(`[^\w@.-]`)
)

// fileName makes one element of a path from any text.
func fileName(text string) string {
	name := unspellable.ReplaceAllString(spellings.Replace(strings.ToLower(strings.TrimSpace(text))), "")
	if name == ".." {
		return "_"
	}
	return name
}

func issuerName(directory string) string {
	location, err := url.Parse(directory)
	if err != nil {
		return fileName(directory)
	}
	name := location.Host
	if rest := strings.Trim(strings.NewReplacer("/", "-", `\`, "-").Replace(location.Path), "-"); rest != "" {
		name += "-" + rest
	}
	return fileName(name)
}

func accountKeyFile(issuer Issuer) string {
	return path.Join(accountsFolder, issuerName(issuer.Directory), fileName(issuer.Email), accountKeyName)
}

func ledgerFile(directory string) string {
	return path.Join(accountsFolder, issuerName(directory), "ledger.json")
}

// A hostFolder holds what one issuer has for one host.
type hostFolder string

func folderOf(issuerName, host string) hostFolder {
	return hostFolder(path.Join(certificatesFolder, issuerName, fileName(host)))
}

func (f hostFolder) file(extension string) string {
	return path.Join(string(f), path.Base(string(f))+extension)
}

func (f hostFolder) scheduleFile() string { return path.Join(string(f), "schedule") }
