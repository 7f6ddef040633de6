// SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only

// A gopacket program that keeps its parser, and leaves capturing to ipring. It needs neither cgo
// nor privileges, and counts the payload of TCP and UDP in each direction until ipring ends:
//
//	sudo ipring attach eth0 -y LINUX_SLL2 -w - | ./gopacket
package main

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/google/gopacket"
	"github.com/google/gopacket/layers"
	"github.com/google/gopacket/pcapgo"
)

// cookedV2 takes the place of layers.Ethernet. pcapgo skips the direction that pcapng stores with
// each packet, but this link header has it too. gopacket itself decodes only its first version.
type cookedV2 struct{ layers.LinuxSLL }

const cookedV2LinkType, cookedV2Len = 276, 20

func (c *cookedV2) DecodeFromBytes(data []byte, _ gopacket.DecodeFeedback) error {
	if len(data) < cookedV2Len {
		return errors.New("the link header is cut short")
	}
	c.EthernetType = layers.EthernetType(binary.BigEndian.Uint16(data))
	c.PacketType = layers.LinuxSLLPacketType(data[10])
	c.Contents, c.Payload = data[:cookedV2Len], data[cookedV2Len:]
	return nil
}

// The parser fills these in anew for each packet.
var (
	link cookedV2
	vlan layers.Dot1Q
	ip4  layers.IPv4
	ip6  layers.IPv6
	tcp  layers.TCP
	udp  layers.UDP
)

type totals struct{ packets, payload int }

var incoming, outgoing totals

func onIncoming(decoded []gopacket.LayerType) { incoming.add(decoded) }
func onOutgoing(decoded []gopacket.LayerType) { outgoing.add(decoded) }

func (t *totals) add(decoded []gopacket.LayerType) {
	t.packets++
	for _, layer := range decoded {
		switch layer {
		case layers.LayerTypeTCP:
			t.payload += len(tcp.Payload)
		case layers.LayerTypeUDP:
			t.payload += len(udp.Payload)
		}
	}
}

func main() {
	// Ctrl-C ends ipring, which first writes the packets that it still has.
	signal.Ignore(os.Interrupt)
	// With pcapgo's own buffer of 4 KiB, there would be a system call every few packets.
	reader, err := pcapgo.NewNgReader(bufio.NewReaderSize(os.Stdin, 256<<10),
		pcapgo.DefaultNgReaderOptions)
	if err != nil {
		log.Fatal("no pcapng on standard input: ", err)
	}
	// gopacket keeps only the low byte of a link type.
	if uint8(reader.LinkType()) != cookedV2LinkType&0xff {
		log.Fatal("the packets have no direction: give ipring -y LINUX_SLL2")
	}
	parser := gopacket.NewDecodingLayerParser(layers.LayerTypeLinuxSLL)
	parser.SetDecodingLayerContainer(gopacket.DecodingLayerSparse(nil))
	for _, layer := range []gopacket.DecodingLayer{&link, &vlan, &ip4, &ip6, &tcp, &udp} {
		parser.AddDecodingLayer(layer)
	}
	parser.IgnoreUnsupported = true

	var decoded []gopacket.LayerType
	for {
		frame, _, err := reader.ZeroCopyReadPacketData()
		if err == io.EOF {
			break
		} else if err != nil {
			log.Fatal(err)
		}
		// A malformed packet still has the layers before the fault.
		if parser.DecodeLayers(frame, &decoded); len(decoded) == 0 {
			continue
		}
		if link.PacketType == layers.LinuxSLLPacketTypeOutgoing {
			onOutgoing(decoded)
		} else {
			onIncoming(decoded)
		}
	}
	fmt.Printf("in: %d packets, %d bytes of payload\n", incoming.packets, incoming.payload)
	fmt.Printf("out: %d packets, %d bytes of payload\n", outgoing.packets, outgoing.payload)
}
