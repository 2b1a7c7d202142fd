package web

import "bytes"

// prefixedTarget returns the current target after strip_prefix and add_prefix, and leaves the request as it is.
func (x *exchange) prefixedTarget() []byte {
	target, segments := x.request.Target, 0
	if x.route.StripPrefix {
		segments = x.route.conditions.Segments(&x.subject)
	}
	if segments == 0 && x.route.AddPrefix == "" || string(target) == "*" {
		return target
	}
	x.scratch = appendEditedTarget(x.scratch[:0], target, segments, x.route.AddPrefix)
	return x.request.Header.Keep(x.scratch)
}

// appendEditedTarget appends target with its first segments replaced by prefix. One slash joins the
// two, and what follows it stays as it was spelled. The path must have passed appendNormalPath.
func appendEditedTarget(edited, target []byte, segments int, prefix string) []byte {
	rest, query := splitTarget(target)
	for range segments {
		rest = skipSegment(rest)
	}
	edited = append(edited, prefix...)
	if len(rest) > 0 {
		_, width := decodeByte(rest)
		edited = append(append(edited, '/'), bytes.TrimLeft(rest[width:], `/\`)...)
	} else if prefix == "" {
		edited = append(edited, '/')
	}
	return append(edited, query...)
}

// skipSegment skips the first segment that routes see, which "." is not.
func skipSegment(path []byte) []byte {
	for {
		start := skipWhile(path, true)
		path = skipWhile(start, false)
		if string(start[:len(start)-len(path)]) != "." {
			return path
		}
	}
}

// skipWhile skips the separators at the start of path, or else everything up to the first one.
func skipWhile(path []byte, separators bool) []byte {
	for len(path) > 0 {
		c, width := decodeByte(path)
		if isSeparator(c) != separators {
			break
		}
		path = path[width:]
	}
	return path
}
