package main

import (
	"fmt"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

const scriptName = "index.php"

var phpRows = []row{
	costRow("proxy/php", "CPU for each PHP request, php-fpm's own aside, 256 connections", 0.90,
		compare(phpSite(smallBody), keepAlive(256).serve, cutwaterProxy, nginxProxy)),
	costRow("proxy/php-page", "the same with 16 KiB replies", 0,
		compare(phpSite(randomText(16<<10)), keepAlive(256).serve, cutwaterProxy, nginxProxy)),
}

// phpSite has php-fpm run with the load. Each proxy looks for the script and connects anew for each request.
func phpSite(body string) func(*lab) site {
	return func(l *lab) site {
		s := site{root: rig.TempDir(l), body: body, php: new(rig.Loopback(l).PHP(4))}
		rig.WriteFile(l, s.root, scriptName, fmt.Sprintf("<?php header('Content-Length: %d'); echo '%s';", len(body), body))
		return s
	}
}
