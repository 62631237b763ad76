// Command deadletters parks and replays the usual way: get a message, then publish it, one at a
// time. It writes the subjects and headers that Ackwise writes, so the server has the same to store.
//
//	deadletters -server nats://127.0.0.1:4222 -stream ORDERS -consumer shipping -count 1000 park
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

var (
	server   = flag.String("server", "", "the server's URL")
	stream   = flag.String("stream", "", "the source stream")
	consumer = flag.String("consumer", "", "the consumer that gave the messages up")
	count    = flag.Int("count", 0, "how many messages to move")
	ctx      = context.Background()
)

func main() {
	flag.Parse()
	action := map[string]func(jetstream.JetStream){"park": park, "replay": replay}[flag.Arg(0)]
	if action == nil || *server == "" {
		log.Fatal("give -server, and end with park or replay")
	}
	connection := must(nats.Connect(*server))
	action(must(jetstream.New(connection)))
	check(connection.Flush())
}

// park reads the advisories that `ackwise dlq serve` has had captured.
func park(js jetstream.JetStream) {
	source := must(js.Stream(ctx, *stream))
	owner := *consumer + "@" + *stream
	reader := must(js.Consumer(ctx, "ACKWISE_ADVISORIES_"+owner, "ACKWISE_MAX_DELIVERIES_"+owner))
	advisories := must(reader.Messages())
	defer advisories.Stop()
	prefix := fmt.Sprintf("ackwise.dlq.%s._.entry.%s.%d.", *stream, *consumer, source.CachedInfo().Created.UnixNano())
	for range *count {
		message := must(advisories.Next())
		var advisory struct {
			Sequence   uint64 `json:"stream_seq"`
			Deliveries int    `json:"deliveries"`
		}
		check(json.Unmarshal(message.Data(), &advisory))
		original := must(source.GetMsg(ctx, advisory.Sequence))
		sequence := strconv.FormatUint(advisory.Sequence, 10)
		entry := &nats.Msg{Subject: prefix + sequence, Data: original.Data, Header: nats.Header{
			"Ackwise-Format":    {"1"},
			"Ackwise-Stream":    {*stream},
			"Ackwise-Consumer":  {*consumer},
			"Ackwise-Sequence":  {sequence},
			"Ackwise-Subject":   {original.Subject},
			"Ackwise-Published": {original.Time.Format(time.RFC3339Nano)},
			"Ackwise-Attempts":  {strconv.Itoa(advisory.Deliveries)},
			"Ackwise-Reason":    {"max-deliveries"},
			"Ackwise-Via":       {"advisory"},
		}}
		must(js.PublishMsg(ctx, entry, jetstream.WithExpectLastSequencePerSubject(0)))
		check(message.Ack())
	}
}

// replay removes the entries with one purge at the end, which is the cheapest way.
func replay(js jetstream.JetStream) {
	deadLetters := must(js.Stream(ctx, "ACKWISE_DLQ_"+*stream))
	info := deadLetters.CachedInfo()
	end := info.State.FirstSeq + uint64(*count)
	for id := info.State.FirstSeq; id < end; id++ {
		entry := must(deadLetters.GetMsg(ctx, id))
		must(js.PublishMsg(ctx, &nats.Msg{Subject: entry.Header.Get("Ackwise-Subject"), Data: entry.Data, Header: nats.Header{
			"Ackwise-Replays":            {"1"},
			"Ackwise-May-Have-Succeeded": {"true"},
			jetstream.MsgIDHeader:        {fmt.Sprintf("replay-%d-%d", info.Created.UnixNano(), id)},
		}}))
	}
	check(deadLetters.Purge(ctx, jetstream.WithPurgeSequence(end)))
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
