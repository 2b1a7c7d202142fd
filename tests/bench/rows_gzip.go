package main

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"

	"github.com/cutwater/cutwater/internal/must"
	"github.com/cutwater/cutwater/tests/internal/rig"
)

var gzipRows = []row{costRow("body/gzip", "CPU for each proxied 64 KiB page that is gzipped, 16 connections", 0.85, prepareGzip).over(12)}

// sizeTolerance is how much larger than Cutwater's a peer's reply may be, and still count as the same work.
const sizeTolerance = 1.05

// prepareGzip gives nginx the lowest level that compresses as well as Cutwater does. HAProxy has no levels.
func prepareGzip(l *lab) (contenders []contender) {
	s := pageSite(l, shopPage(64<<10))
	s.gzipLevel = 1
	var bound float64
	eachBuild(l, s, []proxy{cutwaterProxy, nginxProxy, haproxyProxy}, func(p proxy, s site) {
		server, clients, size := startGzip(l, p, s)
		if bound == 0 {
			bound = size * sizeTolerance
			l.Logf("Cutwater's reply has %.1f KiB", size)
		}
		for p.program == nginx && size > bound && s.gzipLevel < gzip.BestCompression {
			s.gzipLevel++
			server, clients, size = startGzip(l, p, s)
		}
		name := fmt.Sprintf("%s (%.1f KiB", s.build.label(p.name), size)
		if p.program == nginx {
			name += fmt.Sprint(" at level ", s.gzipLevel)
		}
		if size > bound {
			name += notCounted
		} else {
			name += ")"
		}
		processes := server.Tree()
		measure := func(l *lab) float64 {
			return cpuForEach(l, processes, func() int64 { return repeat(l, clients, l.slice, (*gzipClient).exchange) })
		}
		measure(l) // It fills the upstream pool.
		contenders = append(contenders, contender{name, measure})
	})
	return contenders
}

// startGzip also returns the size of a compressed reply, in KiB.
func startGzip(l *lab, p proxy, s site) (server *rig.Process, clients []*gzipClient, size float64) {
	address := rig.FreeAddress()
	server = p.start(l, address, s)
	for range 16 {
		clients = append(clients, &gzipClient{conn: rig.Loopback(l).Connect(address, nil), page: s.body})
	}
	must.Succeed(l, clients[0].exchange())
	return server, clients, float64(clients[0].packed.Len()) / 1024
}

type gzipClient struct {
	conn          *rig.Conn
	page          string
	packed, plain bytes.Buffer
	inflater      gzip.Reader
}

var gzipRequest = strings.TrimSuffix(rig.Request("/"), "\r\n") + "Accept-Encoding: gzip\r\n\r\n"

func (c *gzipClient) exchange() error {
	if err := c.conn.Send(gzipRequest); err != nil {
		return err
	}
	reply, err := http.ReadResponse(c.conn.Reader, nil)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK || reply.Header.Get("Content-Encoding") != "gzip" {
		return fmt.Errorf("the reply is %s, with %v", reply.Status, reply.Header)
	}
	c.packed.Reset()
	c.plain.Reset()
	if _, err := c.packed.ReadFrom(reply.Body); err != nil {
		return err
	}
	if err := c.inflater.Reset(bytes.NewReader(c.packed.Bytes())); err != nil {
		return err
	}
	if _, err := io.Copy(&c.plain, &c.inflater); err != nil {
		return err
	}
	if string(c.plain.Bytes()) != c.page { //nolint:staticcheck // String would copy the page.
		return fmt.Errorf("the reply unpacks to %.200q", c.plain.Bytes())
	}
	return nil
}

// shopPage is HTML that is the same in every run. Its markup repeats, and its words are as uneven as a language's.
func shopPage(size int) string {
	random := rand.New(rand.NewPCG(1, 1))
	words := make([]string, 2000)
	for i := range words {
		for range 2 + random.IntN(8) {
			const letters = "eeeeetttaaaooiinnsshrrdlcumwfgypbvk"
			words[i] += string(letters[random.IntN(len(letters))])
		}
	}
	ranks := rand.NewZipf(random, 1.1, 2, uint64(len(words)-1))
	phrase := func(length int, separator string) string {
		chosen := make([]string, length)
		for i := range chosen {
			chosen[i] = words[ranks.Uint64()]
		}
		return strings.Join(chosen, separator)
	}
	var page strings.Builder
	for page.Len() < size {
		fmt.Fprintf(&page, `<li class="product-card" data-id="%d">
  <a class="product-card__link" href="/products/%s"><img src="/images/%08x.webp" alt="%s" width="320" height="240" loading="lazy"></a>
  <h3 class="product-card__title">%[4]s</h3>
  <p class="product-card__summary">%s.</p>
  <span class="price">%d.99</span> <button type="button" class="button button--primary">Add to basket</button>
</li>
`, random.IntN(1e6), phrase(3, "-"), random.Uint32(), phrase(4, " "), phrase(10+random.IntN(40), " "), random.IntN(200))
	}
	return page.String()[:size]
}
