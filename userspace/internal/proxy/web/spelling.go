package web

// foldByte ignores case, and takes all punctuation for "-". Servers in CGI's tradition make one variable
// of "X-User" and "X_User", and PHP of "X.User" too.
func foldByte(c byte) byte {
	if c = lower(c); 'a' <= c && c <= 'z' || '0' <= c && c <= '9' {
		return c
	}
	return '-'
}

func appendFolded(folded, name []byte) []byte {
	for _, c := range name {
		folded = append(folded, foldByte(c))
	}
	return folded
}

// fold gives one spelling to the fields' names that some server takes for the same.
func fold(name []byte) string { return string(appendFolded(nil, name)) }

// isSpelling reports whether the two names fold alike.
func isSpelling(spelling []byte, name string) bool {
	if len(spelling) != len(name) {
		return false
	}
	for i, c := range spelling {
		if foldByte(c) != foldByte(name[i]) {
			return false
		}
	}
	return true
}

func lower(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}
