// Package fastcgi is a FastCGI client connection in the responder role, as php-fpm needs it.
//
// A request becomes the CGI variables of RFC 3875, which the caller's params may replace or remove.
// A field whose name has anything but letters, digits and hyphens is left out, since its variable could
// pose as another's, and so is Proxy, whose variable many programs take for their own proxy.
//
// Both bodies stream. CGI needs a request's length in advance, so a body of unknown length is refused
// with 411. A reply is framed afresh, and is whole only if the server ends the request or has sent all
// of the length that it declared. Its head may have 500 fields in 64 KiB.
//
// A connection starts a goroutine only for a request body that is large or has not arrived.
package fastcgi
