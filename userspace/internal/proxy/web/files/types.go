package files

import (
	"cmp"
	"mime"
	"path"
	"strings"
)

const utf8 = "; charset=utf-8"

// commonTypes come before the machine's own table, so that a site behaves the same everywhere.
var commonTypes = map[string]string{
	".html": "text/html" + utf8, ".htm": "text/html" + utf8, ".css": "text/css" + utf8,
	".js": "text/javascript" + utf8, ".mjs": "text/javascript" + utf8, ".txt": "text/plain" + utf8,
	".md": "text/markdown" + utf8, ".csv": "text/csv" + utf8, ".ics": "text/calendar" + utf8,
	".vtt": "text/vtt" + utf8,

	".json": "application/json", ".map": "application/json", ".webmanifest": "application/manifest+json",
	".xml": "application/xml", ".xhtml": "application/xhtml+xml", ".atom": "application/atom+xml",
	".rss": "application/rss+xml", ".wasm": "application/wasm", ".pdf": "application/pdf",
	".zip": "application/zip", ".gz": "application/gzip", ".zst": "application/zstd", ".tar": "application/x-tar",

	".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".gif": "image/gif",
	".webp": "image/webp", ".avif": "image/avif", ".svg": "image/svg+xml", ".ico": "image/x-icon",

	".woff": "font/woff", ".woff2": "font/woff2", ".ttf": "font/ttf", ".otf": "font/otf",

	".mp3": "audio/mpeg", ".m4a": "audio/mp4", ".ogg": "audio/ogg", ".opus": "audio/ogg", ".wav": "audio/wav",
	".flac": "audio/flac", ".mp4": "video/mp4", ".webm": "video/webm", ".mov": "video/quicktime",
	".ts": "video/mp2t", ".m3u8": "application/vnd.apple.mpegurl", ".mpd": "application/dash+xml",
}

// mediaType goes by the name alone. A guess from the content could turn an upload into a page.
func mediaType(name string, own map[string]string) string {
	extension := strings.ToLower(path.Ext(name))
	if chosen, ok := own[strings.TrimPrefix(extension, ".")]; ok {
		return chosen
	}
	if common, ok := commonTypes[extension]; ok {
		return common
	}
	return cmp.Or(mime.TypeByExtension(extension), own["*"], "application/octet-stream")
}
