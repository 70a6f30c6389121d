//! A watchdog's look against an owner that moves from mail to mail.

use corepost::model::ModelActivity;
use corepost_loom_tests::{Model, reached, spawn};

/// Each mail's function is 100 more than its class. The second runs in a yield of the first.
#[test]
fn a_look_never_gives_one_mail_the_function_of_another() {
    Model::exhaustive().reaching(["none", "1", "2", "3"]).check(|| {
        let activity = std::sync::Arc::new(ModelActivity::default());
        let owner = spawn(activity.clone(), |activity| {
            activity.run_mail(1, 101, || activity.run_mail(2, 102, || ()));
            activity.run_mail(3, 103, || ());
        });
        let seen = activity.read().map(|(class, function)| {
            assert_eq!(class.map(|class| class + 100), function);
            class.unwrap().to_string()
        });
        reached(seen.unwrap_or("none".into()));
        owner.join();
    });
}
