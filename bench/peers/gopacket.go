// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

// gopacket IFACE SNAPLEN: afpacket with preallocated layers. With whole packets it decodes DNS too.
package main

import (
	"fmt"
	"log"
	"os"
	"os/signal"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/google/gopacket"
	"github.com/google/gopacket/afpacket"
	"github.com/google/gopacket/layers"
	"golang.org/x/net/bpf"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func main() {
	snaplen := must(strconv.Atoi(os.Args[2]))
	ring := must(afpacket.NewTPacket(afpacket.OptInterface(os.Args[1]), afpacket.TPacketVersion3,
		afpacket.OptBlockSize(1<<20), afpacket.OptNumBlocks(16),
		afpacket.OptBlockTimeout(100*time.Millisecond)))
	must(0, ring.SetBPF(must(bpf.Assemble([]bpf.Instruction{
		bpf.LoadAbsolute{Off: 12, Size: 2},
		bpf.JumpIf{Val: 0x0800, SkipFalse: 1},
		bpf.RetConstant{Val: uint32(snaplen)},
		bpf.RetConstant{},
	}))))
	parser := gopacket.NewDecodingLayerParser(layers.LayerTypeEthernet, &layers.Ethernet{},
		&layers.IPv4{}, &layers.TCP{}, &layers.UDP{}, &layers.ICMPv4{})
	if snaplen > 1500 {
		parser.AddDecodingLayer(&layers.DNS{})
	}
	parser.IgnoreUnsupported = true

	var captured atomic.Uint64
	go func() {
		decoded := make([]gopacket.LayerType, 0, 8)
		for {
			if frame, _, err := ring.ZeroCopyReadPacketData(); err == nil {
				parser.DecodeLayers(frame, &decoded)
				captured.Add(1)
			}
		}
	}()
	interrupt := make(chan os.Signal, 1)
	signal.Notify(interrupt, os.Interrupt)
	fmt.Fprintln(os.Stderr, "listening on", os.Args[1])
	<-interrupt
	fmt.Fprintln(os.Stderr, captured.Load(), "packets captured")
}
