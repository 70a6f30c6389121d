import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.Stream;

/** A person, an auction or a bid (the other two are null), with the fields some query reads. */
public final class Event {
    public Person person;
    public Auction auction;
    public Bid bid;

    public static final class Person {
        public long id, time;
        public String name, city, state;
    }

    public static final class Auction {
        public long id, seller, category, expires, time;
    }

    public static final class Bid {
        public long auction, bidder, price, time;
    }

    long time() {
        return bid != null ? bid.time : auction != null ? auction.time : person.time;
    }

    /** Reads what nexmark/pool.py has written. */
    static Event[] read(Path pool) throws IOException {
        try (Stream<String> lines = Files.lines(pool)) {
            return lines.map(line -> parse(line.split("\t"))).toArray(Event[]::new);
        }
    }

    private static Event parse(String[] fields) {
        Event event = new Event();
        long time = Long.parseLong(fields[1]), id = Long.parseLong(fields[2]);
        switch (fields[0]) {
            case "Person" -> {
                Person person = event.person = new Person();
                person.time = time;
                person.id = id;
                person.name = fields[3];
                person.city = fields[4];
                person.state = fields[5];
            }
            case "Auction" -> {
                Auction auction = event.auction = new Auction();
                auction.time = time;
                auction.id = id;
                auction.seller = Long.parseLong(fields[3]);
                auction.category = Long.parseLong(fields[4]);
                auction.expires = Long.parseLong(fields[5]);
            }
            case "Bid" -> {
                Bid bid = event.bid = new Bid();
                bid.time = time;
                bid.auction = id;
                bid.bidder = Long.parseLong(fields[3]);
                bid.price = Long.parseLong(fields[4]);
            }
            default -> throw new IllegalArgumentException(fields[0]);
        }
        return event;
    }
}
