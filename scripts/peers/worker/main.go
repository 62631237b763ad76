// Command worker is a plain nats.go worker: one handler at a time, no heartbeats, and the
// library's defaults. It binds to the consumer that NATS_URL, ACKWISE_STREAM and ACKWISE_CONSUMER
// name, and works until it is killed.
//
//	worker -time 50ms -p99 512ms -fail 0.05 -nak-delay 1s
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sys/unix"
)

// The 99th percentile of the standard normal distribution.
const z99 = 2.3263478740408408

var (
	median     = flag.Duration("time", 0, "the handler's time, or with -p99 its median")
	p99        = flag.Duration("p99", 0, "makes the time log-normal, drawn anew for each attempt")
	failShare  = flag.Float64("fail", 0, "the share of attempts that fail, from 0 to 1")
	nakDelay   = flag.Duration("nak-delay", 0, "the delay of a failure's NAK; 0 sends a plain NAK")
	oneAtATime = flag.Bool("one-at-a-time", false, "fetch each message when the last is done, in place of Consume")
	tracePath  = flag.String("trace", "", "append a line for each attempt to this file: sequence, attempt, and its start and end in Unix nanoseconds")
	trace      *os.File
)

func main() {
	flag.Parse()
	if *p99 != 0 && (*median <= 0 || *p99 < *median) {
		log.Fatal("-p99 needs a -time above 0, and cannot be shorter")
	}
	connection, err := nats.Connect(required("NATS_URL"))
	check(err)
	js, err := jetstream.New(connection)
	check(err)
	consumer, err := js.Consumer(context.Background(), required("ACKWISE_STREAM"), required("ACKWISE_CONSUMER"))
	check(err)

	if *tracePath != "" {
		trace, err = os.OpenFile(*tracePath, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o644)
		check(err)
	}
	if !*oneAtATime {
		_, err = consumer.Consume(handle)
		check(err)
		select {}
	}
	for {
		message, err := consumer.Next()
		if err == nil {
			handle(message)
		} else if !errors.Is(err, nats.ErrTimeout) {
			log.Print(err)
			time.Sleep(100 * time.Millisecond)
		}
	}
}

func handle(message jetstream.Msg) {
	start := time.Now()
	sleep(handlerTime())
	if trace != nil {
		delivery, err := message.Metadata()
		check(err)
		_, err = fmt.Fprintln(trace, delivery.Sequence.Stream, delivery.NumDelivered, start.UnixNano(), time.Now().UnixNano())
		check(err)
	}
	var err error
	if rand.Float64() < *failShare {
		err = message.NakWithDelay(*nakDelay)
	} else {
		err = message.Ack()
	}
	if err != nil {
		log.Print(err)
	}
}

func handlerTime() time.Duration {
	if *p99 == 0 {
		return *median
	}
	sigma := math.Log(p99.Seconds()/median.Seconds()) / z99
	return time.Duration(float64(*median) * math.Exp(sigma*rand.NormFloat64()))
}

// sleep asks the kernel, since time.Sleep can add up to a millisecond on an idle process.
func sleep(duration time.Duration) {
	for end := time.Now().Add(duration); duration > 0; duration = time.Until(end) {
		left := unix.NsecToTimeval(duration.Nanoseconds())
		// An interrupted sleep goes round again.
		_, _ = unix.Select(0, nil, nil, nil, &left)
	}
}

func required(name string) string {
	value := os.Getenv(name)
	if value == "" {
		log.Fatalf("%s is not set", name)
	}
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
