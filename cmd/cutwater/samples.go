package main

import (
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"

	"github.com/cutwater/cutwater/cmd/cutwater/internal/escape"
	"github.com/cutwater/cutwater/loader"
	"github.com/cutwater/cutwater/userspace"
)

// sampleWriter owns its output, and holds nothing back between samples.
type sampleWriter interface {
	write(userspace.Sample) error
	io.Closer
}

func sampleLabel(sample userspace.Sample) string {
	if sample.Observed {
		return sample.Reason + " (observed)"
	}
	return sample.Reason
}

// pcapWriter writes pcapng.
type pcapWriter struct {
	io.Closer
	blocks     *pcapgo.NgWriter
	interfaces map[string]int
}

func pcapInterface(name string) pcapgo.NgInterface {
	return pcapgo.NgInterface{Name: name, LinkType: layers.LinkTypeEthernet, SnapLength: uint32(loader.SampleBytes)}
}

// newPcapWriter starts with an interface that gets no packets, since tcpdump
// refuses a file that has none.
func newPcapWriter(output io.WriteCloser) (sampleWriter, error) {
	section := pcapgo.NgSectionInfo{Application: "cutwater " + userspace.Version()}
	blocks, err := pcapgo.NewNgWriterInterface(output, pcapInterface("cutwater"), pcapgo.NgWriterOptions{SectionInfo: section})
	if err == nil {
		err = blocks.Flush()
	}
	if err != nil {
		return nil, errors.Join(err, output.Close())
	}
	return pcapWriter{output, blocks, map[string]int{}}, nil
}

func (w pcapWriter) write(sample userspace.Sample) (err error) {
	index, known := w.interfaces[sample.Interface]
	if !known {
		if index, err = w.blocks.AddInterface(pcapInterface(sample.Interface)); err != nil {
			return err
		}
		w.interfaces[sample.Interface] = index
	}
	info := gopacket.CaptureInfo{Timestamp: sample.Time, CaptureLength: len(sample.Data), Length: sample.Length, InterfaceIndex: index}
	if err := w.blocks.WritePacketWithOptions(info, sample.Data, pcapgo.NgPacketOptions{Comments: []string{sampleLabel(sample)}}); err != nil {
		return err
	}
	return w.blocks.Flush()
}

// lineWriter writes a line for each sample.
type lineWriter struct{ io.WriteCloser }

func (w lineWriter) write(sample userspace.Sample) error {
	_, err := fmt.Fprintf(w, "%s %s %s: %s, %d bytes\n",
		sample.Time.Local().Format("15:04:05.000000"), escape.Text(sample.Interface), sampleLabel(sample), summarize(sample.Data), sample.Length)
	return err
}

// summarize names a frame's protocol and its two ends, as far as they can be read.
func summarize(frame []byte) string {
	packet := gopacket.NewPacket(frame, layers.LayerTypeEthernet, gopacket.Lazy)
	var from, to string
	var protocol layers.IPProtocol
	switch ip := packet.NetworkLayer().(type) {
	case *layers.IPv4:
		from, to, protocol = ip.SrcIP.String(), ip.DstIP.String(), ip.Protocol
	case *layers.IPv6:
		from, to, protocol = ip.SrcIP.String(), ip.DstIP.String(), ip.NextHeader
	default:
		return "no readable IP header"
	}
	if transport := packet.TransportLayer(); transport != nil && len(transport.TransportFlow().Src().Raw()) == 2 {
		source, destination := transport.TransportFlow().Endpoints()
		return fmt.Sprintf("%s %s > %s", transport.LayerType(), net.JoinHostPort(from, source.String()), net.JoinHostPort(to, destination.String()))
	}
	return fmt.Sprintf("%s %s > %s", protocol, from, to)
}
