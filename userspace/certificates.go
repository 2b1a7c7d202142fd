package userspace

import (
	"context"

	"github.com/cutwater/cutwater/userspace/internal/shared/control"
	"github.com/cutwater/cutwater/userspace/internal/shared/report"
)

// Certificates describes certificates that are presented to clients or upstreams.
type Certificates = report.Certificates

// Certificates asks the daemon for all of them.
func (a Appliance) Certificates(ctx context.Context) (Certificates, error) {
	status, err := a.Status(ctx, 0)
	return Certificates{Certificates: status.Certificates}, err
}

// RenewCertificates has ACME order a host's certificate, or with no host each one, whatever wait is
// running. It returns once the orders are over. One that was not renewed has its Error set.
func (a Appliance) RenewCertificates(ctx context.Context, host string) (Certificates, error) {
	return askDaemon(ctx, a, func(daemon control.Daemon) (Certificates, error) { return daemon.RenewCertificates(ctx, host) })
}
