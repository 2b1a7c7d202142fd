package main

import (
	"fmt"
	"path/filepath"

	"github.com/cutwater/cutwater/tests/internal/rig"
)

const (
	scriptName  = "index.php"
	phpChildren = 4
)

var phpRows = []row{
	costRow("proxy/php", "CPU for each PHP request, php-fpm's own aside, 256 connections", 0.90,
		compare(phpSite(smallBody, false), keepAlive(256).serve, cutwaterProxy, nginxProxy)),
	costRow("proxy/php-page", "the same with 16 KiB replies", 0,
		compare(phpSite(randomText(16<<10), false), keepAlive(256).serve, cutwaterProxy, nginxProxy)),
	costRow("proxy/php-tcp", "small PHP replies, with php-fpm on TCP", 0,
		compare(phpSite(smallBody, true), keepAlive(256).serve, cutwaterProxy, nginxProxy)),
}

// phpSite has php-fpm run with the load. Each proxy looks for the script and connects anew for each request.
func phpSite(body string, overTCP bool) func(*lab) site {
	return func(l *lab) site {
		address := filepath.Join(rig.TempDir(l), "fpm.sock")
		if overTCP {
			address = rig.FreeAddress()
		}
		s := site{root: rig.TempDir(l), body: body, php: new(rig.Loopback(l).PHPAt(address, phpChildren))}
		rig.WriteFile(l, s.root, scriptName, fmt.Sprintf("<?php header('Content-Length: %d'); echo '%s';", len(body), body))
		return s
	}
}
